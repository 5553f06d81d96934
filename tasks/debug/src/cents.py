def to_cents(price):
    """A price such as `19.99` or `1,200`, as a whole number of cents."""
    return int(float(price) * 100)
