from initials import initials

assert initials("Red  Team") == "RT"
assert initials("night shift") == "NS"
assert initials("") == ""
