from clock import clock

assert clock(65) == "1:05"
assert clock(3600) == "60:00"
assert clock(0) == "0:00"
