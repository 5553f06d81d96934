"""Improve an agent skill with small edits, and prove whether it helped."""
