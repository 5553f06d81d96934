"""`demo`, `init`, `tasks draft` and `tasks audit`: what comes before a first optimization."""
