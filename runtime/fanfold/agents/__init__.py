"""Agents: the conversation loop, its tools and its typed answers."""
