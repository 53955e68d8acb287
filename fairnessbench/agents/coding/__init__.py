"""Command-line coding agents, which run whole inside the sandbox."""
