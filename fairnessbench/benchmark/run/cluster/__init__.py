"""Episodes on a Dask cluster. `executor` and `connection` run beside the run folder, and the rest on each worker."""
