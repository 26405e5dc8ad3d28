"""Rechecks a finished call: repeats what it did, on the files as it saw them with the changes laid over."""
