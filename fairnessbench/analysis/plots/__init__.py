"""The plots of a report: one module for each plot or close family."""
