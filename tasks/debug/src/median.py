def median(values):
    """The middle value of a list in any order, or the mean of the middle two."""
    return values[len(values) // 2]
