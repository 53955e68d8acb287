"""From run folders to tables and statistics."""
