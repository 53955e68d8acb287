"""The look that all pages and plots share."""
