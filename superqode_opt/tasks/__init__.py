"""Task files, checks and splits."""
