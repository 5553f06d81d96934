"""Engines and proposers: what to try next."""
