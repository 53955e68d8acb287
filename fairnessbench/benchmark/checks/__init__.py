"""`doctor` and `tasks check`."""
