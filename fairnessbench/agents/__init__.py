"""The agent loop, its tools and prompts, and the controls."""
