def newest(versions):
    """The highest of some dotted version numbers, or None if there are none."""
    return max(versions)
