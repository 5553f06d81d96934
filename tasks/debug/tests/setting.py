from setting import parse_setting

assert parse_setting("url=/a?b=c") == ("url", "/a?b=c")
assert parse_setting(" name = x ") == ("name", "x")
