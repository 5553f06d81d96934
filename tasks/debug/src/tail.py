def tail(lines, count):
    """The last `count` lines, or all of them if there are fewer."""
    return lines[-count:]
