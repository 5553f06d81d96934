"""A user's scoring script."""
