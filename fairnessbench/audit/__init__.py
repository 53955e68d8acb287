"""Audits of any classifier, from a table of its decisions or from the model itself."""
