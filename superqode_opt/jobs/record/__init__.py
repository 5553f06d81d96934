"""Projecting a run onto its record."""
