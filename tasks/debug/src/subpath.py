def is_under(path, folder):
    """Whether the path is the folder or lies in it. The folder may end with a slash."""
    return path.startswith(folder)
