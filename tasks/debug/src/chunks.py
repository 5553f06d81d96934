def chunks(items, size):
    """The items in lists of that size. The last list may be shorter."""
    return [items[start : start + size] for start in range(0, len(items) - size, size)]
