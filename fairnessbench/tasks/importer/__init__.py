"""`tasks new`: a task folder from a user's table."""
