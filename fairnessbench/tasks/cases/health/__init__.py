"""The health family."""
