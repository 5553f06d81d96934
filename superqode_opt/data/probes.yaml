# The tasks of `local optimize`: nine for each role, three at each level. They and their answers are model-written.
# An easy probe takes the answer anywhere in the reply; the others read the reply's end, so a model may reason first.
metadata: {version: 1}
tasks:
  - id: planner-easy-first-step
    split: held-in  # Naming one split keeps every probe held in.
    tags: [planner, easy]
    prompt: Which git command copies a remote repository to your machine before you can work on it?
    reference: git clone
    checks: [{regex: '\bclone\b', ignore_case: true}]
  - id: planner-easy-total
    tags: [planner, easy]
    prompt: A build takes 4 minutes and then the tests take 3 minutes. How many minutes is that in all?
    reference: "7"
    checks: [{regex: '\b(7|seven)\b', ignore_case: true}]
  - id: planner-easy-next
    tags: [planner, easy]
    prompt: We freeze the code on Wednesday and release one day later. On which day do we release?
    reference: Thursday
    checks: [{contains: thursday, ignore_case: true}]
  - id: planner-medium-order
    tags: [planner, medium]
    prompt: >-
      Deploy needs package. Test needs compile. Package needs test.
      Reply with only the four steps in the order they run, separated by commas.
    reference: compile, test, package, deploy
    checks: [{regex: 'compile\W+test\W+package\W+deploy\W*\Z', ignore_case: true}]
  - id: planner-medium-parallel
    tags: [planner, medium]
    prompt: >-
      Lint (2 minutes) and tests (9 minutes) run at the same time. Deploy (4 minutes) starts when both are done.
      How many minutes does the pipeline take? End your reply with the number.
    reference: "13"
    checks: [{regex: '\b13( minutes)?\W*\Z'}]
  - id: planner-medium-rebuild
    tags: [planner, medium]
    prompt: >-
      api imports db. cli imports api. docs imports theme. db imports log. db has changed.
      Which other modules must be retested? Reply with only their names, in alphabetical order.
    reference: api, cli
    checks: [{regex: '\A\W*api\W+(and\W+)?cli\W*\Z', ignore_case: true}]
  - id: planner-hard-critical-path
    tags: [planner, hard]
    prompt: >-
      Jobs, with their hours and what they wait for: A 3; B 5; C 4 after A; D 6 after A and B; E 2 after C;
      F 7 after C; G 3 after D and E; H 2 after F and G; I 4 after D. Any number run at once.
      After how many hours are all done? End your reply with the number.
    reference: "16"
    checks: [{regex: '\b16( hours)?\W*\Z'}]
  - id: planner-hard-budget
    tags: [planner, hard]
    prompt: >-
      You have 15 days. Features as (days, value): P (7, 13), Q (4, 8), R (6, 11), S (5, 10), T (3, 4), U (9, 18).
      Each is built whole or not at all, and Q and S cannot both be built.
      What is the highest total value? End your reply with the number.
    reference: "29"
    checks: [{regex: '\b29\W*\Z'}]
  - id: planner-hard-orders
    tags: [planner, hard]
    prompt: >-
      Six migrations run one at a time. A is before C, B is before C, B is before D, C is before E,
      and D is before F. How many orders are valid? End your reply with the number.
    reference: "16"
    checks: [{regex: '\b16\W*\Z'}]

  - id: implementer-easy-add
    tags: [implementer, easy]
    prompt: Write a Python function add(a, b) that returns the sum of its arguments.
    reference: "def add(a, b):\n    return a + b"
    checks: [{regex: 'def add\('}, {regex: 'return \(?(a ?\+ ?b|b ?\+ ?a)'}]
  - id: implementer-easy-reverse
    tags: [implementer, easy]
    prompt: Write one Python expression that reverses the string s.
    reference: s[::-1]
    checks: [{regex: '\[::-1\]|join\(reversed\('}]
  - id: implementer-easy-count
    tags: [implementer, easy]
    prompt: Write the SQL query that counts the rows of the table orders.
    reference: SELECT COUNT(*) FROM orders;
    checks: [{regex: 'select\s+count\((\*|1)\)(\s+as \w+)?\s+from\s+\W?orders', ignore_case: true}]
  - id: implementer-medium-fix
    tags: [implementer, medium]
    prompt: |-
      This should return the last item, but it raises IndexError. Reply with only the corrected return line.
      def last(items):
          return items[len(items)]
    reference: return items[-1]
    checks: [{regex: 'return items\[(len\(items\) ?- ?1|-1)\]'}, {not_contains: def last}]
  - id: implementer-medium-having
    tags: [implementer, medium]
    prompt: Write SQL that lists each customer_id with more than 5 rows in the table orders. Use no subquery.
    reference: SELECT customer_id FROM orders GROUP BY customer_id HAVING COUNT(*) > 5;
    checks:
      - {regex: 'from\s+orders[\w\s]*group by\s+[\w.]*customer_id\s+having\s+(count\([\w.*]+\)|\w+) ?(> ?5|>= ?6)\b', ignore_case: true}
  - id: implementer-medium-comprehension
    tags: [implementer, medium]
    prompt: "What does print(sum(n * n for n in range(6) if n % 2)) print in Python? End your reply with the output."
    reference: "35"
    checks: [{regex: '\b35\W*\Z'}]
  - id: implementer-hard-closures
    tags: [implementer, hard]
    prompt: |-
      What does this Python print? End your reply with the output.
      fs = [lambda x, k=i: x * i + k for i in range(1, 5)]
      print(sum(f(n) for n, f in enumerate(fs)))
    reference: "34"
    checks: [{regex: '\b34\W*\Z'}]
  - id: implementer-hard-aliases
    tags: [implementer, hard]
    prompt: |-
      What does this Python print? End your reply with the output.
      g = [[1] * 2] * 3
      g[0][0] += 4
      g[1] = g[1] + [7]
      g[2] += [2]
      print(sum(map(sum, g)))
    reference: "29"
    checks: [{regex: '\b29\W*\Z'}]
  - id: implementer-hard-state
    tags: [implementer, hard]
    prompt: |-
      What does this Python print? End your reply with the output.
      x = 7
      for i in range(1, 7):
          x = (x * 5 + i) % 23 if x % 2 else -x // 3 + 20
      print(x)
    reference: "12"
    checks: [{regex: '\b12\W*\Z'}]

  - id: reviewer-easy-zero
    tags: [reviewer, easy]
    prompt: Which exception does the Python expression 1 / 0 raise?
    reference: ZeroDivisionError
    checks: [{contains: ZeroDivisionError}]
  - id: reviewer-easy-injection
    tags: [reviewer, easy]
    prompt: |-
      Name the security vulnerability in this line.
      cursor.execute("SELECT * FROM users WHERE name = '" + name + "'")
    reference: SQL injection
    checks: [{contains: injection, ignore_case: true}]
  - id: reviewer-easy-syntax
    tags: [reviewer, easy]
    prompt: Which punctuation mark is missing at the end of the Python line `if x > 3`?
    reference: A colon.
    checks: [{regex: '\bcolon\b|\A\W*:\W*\Z', ignore_case: true}]
  - id: reviewer-medium-line
    tags: [reviewer, medium]
    prompt: |-
      One line has a bug. End your reply with its number.
      1 def mean(values):
      2     total = 0
      3     for value in values:
      4         total = value
      5     return total / len(values)
    reference: "4"
    checks: [{regex: '\b4\W*\Z'}]
  - id: reviewer-medium-boundary
    tags: [reviewer, medium]
    prompt: |-
      A refactoring changed `if age > 17 and age <= 64` to `if age in range(18, 64)`.
      For which whole number do the two differ? End your reply with the number.
    reference: "64"
    checks: [{regex: '(?<!18, )\b64\W*\Z'}]
  - id: reviewer-medium-default
    tags: [reviewer, medium]
    prompt: |-
      def tag(name, seen=[]):
          seen.append(name)
          return len(seen)
      After tag("a"), tag("b", []) and tag("c"), what does tag("d") return? End your reply with the number.
    reference: "3"
    checks: [{regex: '\b3\W*\Z'}]
  - id: reviewer-hard-search
    tags: [reviewer, hard]
    prompt: |-
      def find(xs, x):
          lo, hi = 0, len(xs) - 1
          while lo < hi:
              mid = (lo + hi) // 2
              if xs[mid] == x: return mid
              if xs[mid] < x: lo = mid + 1
              else: hi = mid - 1
          return -1
      With xs = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10], add up the members of xs that find fails to find.
      End your reply with the sum.
    reference: "22"
    checks: [{regex: '\b22\W*\Z'}]
  - id: reviewer-hard-race
    tags: [reviewer, hard]
    prompt: >-
      Two threads each run `t = n; n = t + 1` five times, with no lock. n is shared and starts at 0; t is local.
      Reads and writes are sequentially consistent. What is the least final value of n?
      End your reply with the number.
    reference: "2"
    checks: [{regex: '\b2\W*\Z'}]
  - id: reviewer-hard-equivalence
    tags: [reviewer, hard]
    prompt: >-
      A patch changes the Python condition `not (a and b) or (c and not d)` to `not a or not b and c or not d`.
      For how many of the 16 combinations of four booleans does the result change? End your reply with the number.
    reference: "2"
    checks: [{regex: '\b2\W*\Z'}]

  - id: utility-easy-abbreviation
    tags: [utility, easy]
    prompt: What does the abbreviation JSON stand for?
    reference: JavaScript Object Notation
    checks: [{contains: javascript object notation, ignore_case: true}]
  - id: utility-easy-upper
    tags: [utility, easy]
    prompt: Write the word "release" in capital letters.
    reference: RELEASE
    checks: [{contains: RELEASE}]
  - id: utility-easy-extract
    tags: [utility, easy]
    prompt: 'Reply with only the email address in this text: "Send the logs to ops@example.com before noon."'
    reference: ops@example.com
    checks: [{contains: ops@example.com}, {not_contains: noon}]
  - id: utility-medium-json
    tags: [utility, medium]
    prompt: 'Reply with only a JSON object with the keys "host" (a string) and "port" (a number) for db.test:5432'
    reference: '{"host": "db.test", "port": 5432}'
    checks: [{json_schema: {const: {host: db.test, port: 5432}}}]
  - id: utility-medium-snake
    tags: [utility, medium]
    prompt: Convert parseHttpResponseBody to snake_case. Reply with only the new name.
    reference: parse_http_response_body
    checks: [{regex: '\A\W*parse_http_response_body\W*\Z'}]
  - id: utility-medium-date
    tags: [utility, medium]
    prompt: Write 9 March 2024 as YYYY-MM-DD. Reply with only the date.
    reference: "2024-03-09"
    checks: [{regex: '\A\W*2024-03-09\W*\Z'}]
  - id: utility-hard-versions
    tags: [utility, hard]
    prompt: >-
      Sort by Semantic Versioning precedence, lowest first, and reply with only a JSON list of strings:
      1.10.0, 1.2.0, 1.2.0-rc.10, 1.2.0-rc.2, 1.2.0-rc, 1.2.0-11, 1.2.0-rc.2a
    reference: '["1.2.0-11", "1.2.0-rc", "1.2.0-rc.2", "1.2.0-rc.10", "1.2.0-rc.2a", "1.2.0", "1.10.0"]'
    checks:
      - json_schema: {const: ["1.2.0-11", "1.2.0-rc", "1.2.0-rc.2", "1.2.0-rc.10", "1.2.0-rc.2a", "1.2.0", "1.10.0"]}
  - id: utility-hard-totals
    tags: [utility, hard]
    prompt: |-
      Reply with only a JSON object that gives each service's total milliseconds over its requests with a 5xx status.
      Leave out a service that has none.
      auth 500 120ms; cart 200 1.5s; auth 503 2.25s; mail 404 80ms; cart 502 0.04s; auth 200 9ms; cart 500 707ms
    reference: '{"auth": 2370, "cart": 747}'
    checks: [{json_schema: {const: {auth: 2370, cart: 747}}}]
  - id: utility-hard-zones
    tags: [utility, hard]
    prompt: >-
      A job starts at 2024-02-28T22:50:00-05:30 and runs for 1,675 minutes. When does it end, in UTC?
      End your reply with the time, written like 2020-01-31T09:00:00Z.
    reference: "2024-03-01T08:15:00Z"
    checks: [{regex: '2024-03-01T08:15:00Z\W*\Z'}]
