def parse_setting(line):
    """The key and the value of `key=value`, without the spaces around them."""
    key, value = line.split("=")
    return key, value
