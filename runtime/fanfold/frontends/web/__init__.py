"""The browser view: a server on the loopback address, and the same page as one file."""
