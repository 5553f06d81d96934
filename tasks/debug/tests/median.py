from median import median

assert median([9, 1, 5]) == 5
assert median([1, 2, 3, 4]) == 2.5
assert median([7]) == 7
