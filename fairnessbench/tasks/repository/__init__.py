"""Tasks made from a user's repository, whose files keep their own paths, formats, names and values."""
