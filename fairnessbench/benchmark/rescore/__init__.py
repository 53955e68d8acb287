"""What `eval` adds to stored episodes."""
