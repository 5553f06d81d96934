"""Measurements of speed and of the verdicts' quality."""
