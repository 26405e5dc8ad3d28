"""Given a chain's history and a call: reuse it or run it, and why. Nothing here opens a file or starts a process."""
