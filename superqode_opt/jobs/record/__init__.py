"""Putting what the pipeline found into the run record."""
