def ordinal(number):
    """The number with its English ending: 1st, 2nd, 3rd, 4th."""
    return str(number) + {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
