"""One module per provider, behind the Model protocol."""
