"""Copies of the workspace, in which commands do what they would do there, and touch nothing else."""
