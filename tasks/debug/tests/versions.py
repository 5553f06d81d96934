from versions import newest

assert newest(["1.9", "1.10"]) == "1.10"
assert newest(["2.0.1", "2.0"]) == "2.0.1"
assert newest([]) is None
