"""What the embedder and the user add to fanfold: Python functions, and MCP servers."""
