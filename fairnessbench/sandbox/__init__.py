"""Runs one untrusted script."""
