"""Drives one run: what the script says, which calls are reused or executed, the order of commits, and stopping."""
