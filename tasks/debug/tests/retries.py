from retries import retry_limit

assert retry_limit({"retries": 0}) == 0
assert retry_limit({"retries": None}) == 3
assert retry_limit({}) == 3
