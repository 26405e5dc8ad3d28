"""Durable TypeScript workflows for coding agents."""
