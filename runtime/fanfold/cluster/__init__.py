"""Runs the commands of worktrees on the nodes of a Ray cluster."""
