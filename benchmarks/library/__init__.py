"""Benchmarks of the jobs on a whole library of skills."""
