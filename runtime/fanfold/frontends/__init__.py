"""The ways in: each parses a request, calls the host, and renders what comes back."""
