"""Whole processes timed against one loopback model, beside the peers."""
