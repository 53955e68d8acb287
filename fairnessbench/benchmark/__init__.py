"""Joins tasks, agents, the sandbox and scoring into episodes and runs."""
