"""Runs that travel: a chain as one file, and taking that up in another workspace."""
