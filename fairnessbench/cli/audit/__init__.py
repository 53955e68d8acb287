"""The `fairnessbench audit` commands."""
