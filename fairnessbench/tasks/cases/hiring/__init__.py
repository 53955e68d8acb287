"""The hiring family."""
