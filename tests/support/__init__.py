"""What the tests share: the referee, the command line and outside data."""
