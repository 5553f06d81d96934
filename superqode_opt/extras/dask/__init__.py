"""Rollouts on a Dask cluster, whose workers share no disk with the client."""
