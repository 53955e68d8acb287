"""Code that runs beside the script. It is copied out of the package, so it imports nothing above itself."""
