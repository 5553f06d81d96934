"""Outcomes in, verdict out. Pure functions."""
