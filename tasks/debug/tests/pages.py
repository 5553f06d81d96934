from pages import page_count

assert page_count(21, 10) == 3
assert page_count(20, 10) == 2
assert page_count(0, 10) == 1
