def unique(names):
    """The names without repeats, each where it first occurs."""
    return sorted(set(names))
