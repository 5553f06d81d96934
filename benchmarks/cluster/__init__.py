"""A Dask cluster in network namespaces, and how it scales."""
