from cents import to_cents

assert to_cents("19.99") == 1999
assert to_cents("1,200") == 120000
