"""Agents without a model, whose scores show what a task's scale means."""
