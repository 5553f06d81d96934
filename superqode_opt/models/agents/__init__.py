"""Agent CLIs, as runtimes and as proposers or judges."""
