"""Datasets, splits and prompts."""
