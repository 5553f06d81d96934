from subpath import is_under

assert is_under("/database", "/data") is False
assert is_under("/data", "/data/") is True
assert is_under("/data/a", "/data") is True
