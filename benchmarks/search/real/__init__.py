"""The search on real models."""
