"""Asks that another program answers, such as Claude Code or Codex, over the Agent Client Protocol (ACP)."""
