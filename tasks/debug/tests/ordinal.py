from ordinal import ordinal

assert ordinal(11) == "11th"
assert ordinal(112) == "112th"
assert ordinal(21) == "21st"
