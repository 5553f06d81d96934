"""Workspaces and child processes."""
