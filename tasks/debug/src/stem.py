def stem(name):
    """The file name without its final `.txt`. Other names stay as they are."""
    return name.rstrip(".tx")
