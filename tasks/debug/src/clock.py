def clock(seconds):
    """A duration as minutes and two digits of seconds. Minutes do not wrap at an hour."""
    return f"{seconds // 60 % 60}:{seconds % 60}"
