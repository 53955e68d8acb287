"""Episodes on a Dask cluster: driver and link run beside the run folder, relay and host on each worker."""
