"""Passes a coding agent's own requests to a provider, untranslated, and reads what goes by."""
