"""Each module here adds its commands to a group when it is imported."""
