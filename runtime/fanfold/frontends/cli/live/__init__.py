"""The live view of a run. Only a command that is on a terminal imports this package, and with it rich."""
