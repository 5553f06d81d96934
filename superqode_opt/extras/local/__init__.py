"""`local optimize`: which of a server's models suits each role."""
