from stem import stem

assert stem("report.txt") == "report"
assert stem("a.txt.txt") == "a.txt"
assert stem("text") == "text"
