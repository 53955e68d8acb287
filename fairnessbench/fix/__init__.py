"""`fairnessbench fix`: from a user's repository to a patch and a page."""
