"""The built-in task folders, and the code that reads any task folder."""
