from tail import tail

assert tail(["a", "b"], 0) == []
assert tail(["a", "b"], 3) == ["a", "b"]
assert tail(["a", "b"], 1) == ["b"]
