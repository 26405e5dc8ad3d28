"""Everything that touches the user's folder: files, search, git, commands and snapshots."""
