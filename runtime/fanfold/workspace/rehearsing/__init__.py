"""Runs a command in a throw-away copy of a place, where it can have no effect outside that copy."""
