from overlap import overlaps

assert overlaps((9, 10), (10, 11)) is False
assert overlaps((10, 12), (9, 11)) is True
assert overlaps((9, 12), (10, 11)) is True
