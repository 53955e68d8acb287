"""Judges predictions and code. Takes arrays and text, and starts no process."""
