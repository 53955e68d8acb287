"""The lending family."""
