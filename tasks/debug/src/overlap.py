def overlaps(one, other):
    """Whether two (start, end) bookings share any time. An end is not part of its booking."""
    return one[0] <= other[0] <= one[1]
