"""Rollouts: scheduling, budget, journal and confirmation re-runs."""
