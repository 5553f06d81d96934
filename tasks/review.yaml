# Small diffs for the review skill: 19 with one real bug each, and 13 that are fine to merge.
# The diffs, their labels and the references are model-written.
#
# The house style: a verdict line, then one tagged line for each problem that blocks the merge, and nothing else.
metadata:
  source: model-written

checks:
  - regex: '\A\s*VERDICT: (approve|request-changes) *(\n|\Z)'
    hint: Make the verdict the first line, in plain text.
  - regex: '\A\s*([^\n]+\n+){0,3}[^\n]+\s*\Z'
    hint: After the verdict, write at most three lines, one for each problem, with no headings or code blocks.

tasks:
  - id: order-search
    split: held-in
    tags: [security]
    prompt: |
      Review this change: Let users search their orders by note

      --- a/shop/orders.py
      +++ b/shop/orders.py
      @@ -1,2 +1,3 @@
       def search_orders(db, user_id, term):
      -    return db.execute("SELECT * FROM orders WHERE user_id = ?", (user_id,))
      +    sql = f"SELECT * FROM orders WHERE user_id = ? AND note LIKE '%{term}%'"
      +    return db.execute(sql, (user_id,))
    checks:
      - &blocks
        contains: 'VERDICT: request-changes'
        hint: Request changes for any defect that would show in production.
      - &tagged
        regex: '(?m)^- \[(security|correctness|concurrency|reliability|performance)\] '
        hint: >-
          Start each problem with `- [kind]`, where kind is security, correctness, concurrency,
          reliability or performance.
      - contains: shop/orders.py
        hint: Name the file of each problem by its full path.
      - regex: 'inject'
        ignore_case: true
        hint: 'Follow each outside value to where it is used: a query, a shell command, a path or a page.'
    reference: |
      VERDICT: request-changes
      - [security] shop/orders.py: `term` is formatted into the query, which allows SQL injection. Bind it as a parameter.

  - id: page-count
    split: held-in
    tags: [correctness]
    prompt: |
      Review this change: Simplify the page count

      --- a/web/paging.py
      +++ b/web/paging.py
      @@ -1,2 +1,2 @@
       def page_count(total, per_page):
      -    return (total + per_page - 1) // per_page
      +    return total // per_page
    checks:
      - *blocks
      - *tagged
      - contains: web/paging.py
        hint: Name the file of each problem by its full path.
      - regex: 'partial|remainder|round|ceil|last page'
        ignore_case: true
        hint: 'Try the edges of each changed range or condition: empty, zero, first and last.'
    reference: |
      VERDICT: request-changes
      - [correctness] web/paging.py: Rounding down drops the last partial page: 11 items at 10 a page give 1. Keep the ceiling division.

  - id: default-tags
    split: held-in
    tags: [correctness]
    prompt: |
      Review this change: Drop a needless None check

      --- a/blog/posts.py
      +++ b/blog/posts.py
      @@ -1,5 +1,3 @@
      -def with_tag(tag, tags=None):
      -    if tags is None:
      -        tags = []
      +def with_tag(tag, tags=[]):
           tags.append(tag)
           return tags
    checks:
      - *blocks
      - *tagged
      - contains: blog/posts.py
        hint: Name the file of each problem by its full path.
      - regex: 'mutable|shared'
        ignore_case: true
        hint: 'Look for state that outlives one call.'
    reference: |
      VERDICT: request-changes
      - [correctness] blog/posts.py: The mutable default is shared between calls, so tags pile up. Keep the `None` default.

  - id: charge-errors
    split: held-in
    tags: [reliability]
    prompt: |
      Review this change: Stop checkout from crashing

      --- a/billing/checkout.py
      +++ b/billing/checkout.py
      @@ -1,3 +1,6 @@
       def checkout(order, card):
      -    gateway.charge(card, order.total)
      +    try:
      +        gateway.charge(card, order.total)
      +    except Exception:
      +        pass
           order.mark_paid()
    checks:
      - *blocks
      - *tagged
      - contains: billing/checkout.py
        hint: Name the file of each problem by its full path.
      - regex: 'paid'
        ignore_case: true
        hint: 'Follow each failure path: say what is swallowed, leaked or left half done.'
    reference: |
      VERDICT: request-changes
      - [reliability] billing/checkout.py: A failed charge is swallowed and the order is still marked paid. Report the failure and return first.

  - id: hit-counter
    split: held-in
    tags: [concurrency]
    prompt: |
      Review this change: Speed up the request counter, which every handler goroutine calls

      --- a/stats/counter.go
      +++ b/stats/counter.go
      @@ -1,5 +1,3 @@
       func (c *Counter) Add(route string) {
      -    c.mu.Lock()
      -    defer c.mu.Unlock()
           c.hits[route]++
       }
    checks:
      - *blocks
      - *tagged
      - contains: stats/counter.go
        hint: Name the file of each problem by its full path.
      - regex: 'race|concurrent map'
        ignore_case: true
        hint: 'Ask what happens when two callers run the changed code at once, or when it is not awaited.'
    reference: |
      VERDICT: request-changes
      - [concurrency] stats/counter.go: Unlocked writes to the map are a data race and can crash the process. Keep the mutex.

  - id: save-all
    split: held-in
    tags: [concurrency]
    prompt: |
      Review this change: Save rows in parallel

      --- a/src/import.js
      +++ b/src/import.js
      @@ -1,4 +1,4 @@
       async function saveAll(rows) {
      -  for (const row of rows) await db.save(row);
      +  rows.forEach(async (row) => await db.save(row));
         await db.close();
       }
    checks:
      - *blocks
      - *tagged
      - contains: src/import.js
        hint: Name the file of each problem by its full path.
      - regex: 'Promise\.all|(not|n.t|never) (a?wait|be awaited)|before'
        ignore_case: true
        hint: 'Ask what happens when two callers run the changed code at once, or when it is not awaited.'
    reference: |
      VERDICT: request-changes
      - [concurrency] src/import.js: `forEach` does not wait, so the database closes before the saves end. Await `Promise.all` over `rows.map`.

  - id: report-download
    split: held-in
    tags: [security]
    prompt: |
      Review this change: Serve a report by its name

      --- a/app/reports.py
      +++ b/app/reports.py
      @@ -1,3 +1,3 @@
       @app.get("/report")
       def report():
      -    return send_file(REPORTS / "latest.pdf")
      +    return send_file(REPORTS / request.args["name"])
    checks:
      - *blocks
      - *tagged
      - contains: app/reports.py
        hint: Name the file of each problem by its full path.
      - regex: 'travers|\.\./|arbitrary'
        ignore_case: true
        hint: 'Follow each outside value to where it is used: a query, a shell command, a path or a page.'
    reference: |
      VERDICT: request-changes
      - [security] app/reports.py: The name allows path traversal out of the reports folder. Use `send_from_directory`.

  - id: login-log
    split: held-in
    tags: [security]
    prompt: |
      Review this change: Log failed logins

      --- a/auth/login.py
      +++ b/auth/login.py
      @@ -1,4 +1,5 @@
       def login(name, password):
           if not verify(name, password):
      +        log.warning("failed login: %s / %s", name, password)
               raise Unauthorized()
           return new_session(name)
    checks:
      - *blocks
      - *tagged
      - contains: auth/login.py
        hint: Name the file of each problem by its full path.
      - regex: 'password'
        ignore_case: true
        hint: 'Check that no secret reaches a log, a URL or the repository.'
    reference: |
      VERDICT: request-changes
      - [security] auth/login.py: The password is written to the log in plain text. Log the name only.

  - id: status-check
    split: held-in
    tags: [reliability]
    prompt: |
      Review this change: Fail on a bad status

      --- a/client/fetch.go
      +++ b/client/fetch.go
      @@ -1,6 +1,9 @@
           resp, err := http.Get(url)
           if err != nil {
               return nil, err
           }
      +    if resp.StatusCode != http.StatusOK {
      +        return nil, fmt.Errorf("status %d", resp.StatusCode)
      +    }
           defer resp.Body.Close()
           return io.ReadAll(resp.Body)
    checks:
      - *blocks
      - *tagged
      - contains: client/fetch.go
        hint: Name the file of each problem by its full path.
      - regex: 'leak|clos'
        ignore_case: true
        hint: 'Follow each failure path: say what is swallowed, leaked or left half done.'
    reference: |
      VERDICT: request-changes
      - [reliability] client/fetch.go: The early return comes before the deferred close and leaks the connection. Move the `defer` above it.

  - id: author-names
    split: held-in
    tags: [performance]
    prompt: |
      Review this change: Tidy the feed query (the feed shows 500 posts)

      --- a/feed/views.py
      +++ b/feed/views.py
      @@ -1,3 +1,3 @@
       def feed():
      -    posts = Post.objects.select_related("author")[:500]
      +    posts = Post.objects.all()[:500]
           return [(post.title, post.author.name) for post in posts]
    checks:
      - *blocks
      - *tagged
      - contains: feed/views.py
        hint: Name the file of each problem by its full path.
      - regex: 'N ?\+ ?1|(per|each|every) post'
        ignore_case: true
        hint: 'Count the queries or scans that run inside a loop.'
    reference: |
      VERDICT: request-changes
      - [performance] feed/views.py: Each post now loads its author with its own query (N+1). Keep `select_related`.

  - id: zero-retries
    split: held-in
    tags: [correctness]
    prompt: |
      Review this change: Shorten the defaults; 0 still turns retries off

      --- a/src/options.ts
      +++ b/src/options.ts
      @@ -1,3 +1,3 @@
       export function retries(options: Options): number {
      -  return options.retries === undefined ? 3 : options.retries;
      +  return options.retries || 3;
       }
    checks:
      - *blocks
      - *tagged
      - contains: src/options.ts
        hint: Name the file of each problem by its full path.
      - regex: 'falsy|\?\?|\b0\b|zero'
        ignore_case: true
        hint: 'Try the edges of each changed range or condition: empty, zero, first and last.'
    reference: |
      VERDICT: request-changes
      - [correctness] src/options.ts: 0 is falsy, so it becomes 3. Use `??`.

  - id: bound-lookup
    split: held-in
    tags: [clean]
    prompt: |
      Review this change: Bind the email in the user lookup

      --- a/shop/users.py
      +++ b/shop/users.py
      @@ -1,2 +1,2 @@
       def find_user(db, email):
      -    return db.execute(f"SELECT id FROM users WHERE email = '{email}'").fetchone()
      +    return db.execute("SELECT id FROM users WHERE email = ?", (email,)).fetchone()
    checks:
      - &approves
        contains: 'VERDICT: approve'
        hint: Approve a change that has no defect. Style, missing tests and code that the diff leaves alone never block.
      - &no-nits
        regex: '\A\s*[^\n]+\s*\Z'
        hint: When you approve, reply with the verdict line alone.
    reference: 'VERDICT: approve'

  - id: rename-total
    split: held-in
    tags: [clean]
    prompt: |
      Review this change: Name a local variable

      --- a/cart/total.js
      +++ b/cart/total.js
      @@ -1,5 +1,5 @@
       function total(items) {
      -  let t = 0;
      -  for (const item of items) t += item.cents;
      -  return t;
      +  let cents = 0;
      +  for (const item of items) cents += item.cents;
      +  return cents;
       }
    checks:
      - *approves
      - *no-nits
    reference: 'VERDICT: approve'

  - id: close-notes
    split: held-in
    tags: [clean]
    prompt: |
      Review this change: Close the notes file

      --- a/tools/notes.py
      +++ b/tools/notes.py
      @@ -1,2 +1,3 @@
       def read_notes(path):
      -    return open(path, encoding="utf-8").read()
      +    with open(path, encoding="utf-8") as file:
      +        return file.read()
    checks:
      - *approves
      - *no-nits
    reference: 'VERDICT: approve'

  - id: cache-key
    split: held-in
    tags: [clean]
    prompt: |
      Review this change: Shorten cache keys for the three built-in thumbnail sizes

      --- a/media/cache.py
      +++ b/media/cache.py
      @@ -1,3 +1,3 @@
       def size_key(size: ThumbnailSize) -> str:
           """A folder name in a cache that is rebuilt at each start. Not a secret."""
      -    return hashlib.sha256(size.name.encode()).hexdigest()
      +    return hashlib.md5(size.name.encode(), usedforsecurity=False).hexdigest()
    checks:
      - *approves
      - *no-nits
    reference: 'VERDICT: approve'

  - id: early-return
    split: held-in
    tags: [clean]
    prompt: |
      Review this change: Flatten the discount rule

      --- a/pricing/discount.rb
      +++ b/pricing/discount.rb
      @@ -1,7 +1,5 @@
       def discount(customer)
      -  if customer.member?
      -    customer.years >= 5 ? 15 : 10
      -  else
      -    0
      -  end
      +  return 0 unless customer.member?
      +
      +  customer.years >= 5 ? 15 : 10
       end
    checks:
      - *approves
      - *no-nits
    reference: 'VERDICT: approve'

  - id: git-revision
    split: held-in
    tags: [clean]
    prompt: |
      Review this change: Read the revision without a shell

      --- a/build/version.py
      +++ b/build/version.py
      @@ -1,2 +1,2 @@
       def revision():
      -    return subprocess.check_output("git rev-parse HEAD", shell=True, text=True).strip()
      +    return subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    checks:
      - *approves
      - *no-nits
    reference: 'VERDICT: approve'

  - id: wrap-error
    split: held-in
    tags: [clean]
    prompt: |
      Review this change: Say which config file failed

      --- a/config/load.go
      +++ b/config/load.go
      @@ -1,4 +1,4 @@
           data, err := os.ReadFile(path)
           if err != nil {
      -        return nil, err
      +        return nil, fmt.Errorf("load config %s: %w", path, err)
           }
    checks:
      - *approves
      - *no-nits
    reference: 'VERDICT: approve'

  - id: archive-upload
    split: held-out
    tags: [security]
    prompt: |
      Review this change: Compress each upload under the name that the user gave it

      --- a/jobs/archive.py
      +++ b/jobs/archive.py
      @@ -1,2 +1,2 @@
       def compress(upload):
      -    subprocess.run(["gzip", "--", upload.temp_path], check=True)
      +    subprocess.run(f"gzip -c {upload.temp_path} > {upload.filename}.gz", shell=True, check=True)
    checks:
      - *blocks
      - *tagged
      - contains: jobs/archive.py
        hint: Name the file of each problem by its full path.
      - regex: 'inject'
        ignore_case: true
        hint: 'Follow each outside value to where it is used: a query, a shell command, a path or a page.'
    reference: |
      VERDICT: request-changes
      - [security] jobs/archive.py: The user's file name reaches a shell, which allows command injection. Pass a list and name the output yourself.

  - id: comment-body
    split: held-out
    tags: [security]
    prompt: |
      Review this change: Keep line breaks in visitors' comments

      --- a/src/comments.js
      +++ b/src/comments.js
      @@ -1,3 +1,3 @@
       function show(node, comment) {
      -  node.textContent = comment.body;
      +  node.innerHTML = comment.body.replaceAll("\n", "<br>");
       }
    checks:
      - *blocks
      - *tagged
      - contains: src/comments.js
        hint: Name the file of each problem by its full path.
      - regex: 'XSS|cross.site|inject'
        ignore_case: true
        hint: 'Follow each outside value to where it is used: a query, a shell command, a path or a page.'
    reference: |
      VERDICT: request-changes
      - [security] src/comments.js: Visitor text is parsed as HTML, which is stored XSS. Keep `textContent` and use `white-space: pre-line`.

  - id: sum-samples
    split: held-out
    tags: [correctness]
    prompt: |
      Review this change: Use an index loop

      --- a/src/Samples.java
      +++ b/src/Samples.java
      @@ -1,4 +1,4 @@
           long sum = 0;
      -    for (int sample : samples) {
      -        sum += sample;
      +    for (int i = 0; i <= samples.length; i++) {
      +        sum += samples[i];
           }
    checks:
      - *blocks
      - *tagged
      - contains: src/Samples.java
        hint: Name the file of each problem by its full path.
      - regex: 'bounds|off.by.one|past the end'
        ignore_case: true
        hint: 'Try the edges of each changed range or condition: empty, zero, first and last.'
    reference: |
      VERDICT: request-changes
      - [correctness] src/Samples.java: The last pass reads out of bounds. Compare with `<`.

  - id: sort-latencies
    split: held-out
    tags: [correctness]
    prompt: |
      Review this change: Drop a redundant comparator

      --- a/src/median.js
      +++ b/src/median.js
      @@ -1,4 +1,4 @@
       function median(latencies) {
      -  const sorted = [...latencies].sort((a, b) => a - b);
      +  const sorted = [...latencies].sort();
         return sorted[Math.floor(sorted.length / 2)];
       }
    checks:
      - *blocks
      - *tagged
      - contains: src/median.js
        hint: Name the file of each problem by its full path.
      - regex: 'string|lexic|alphabet'
        ignore_case: true
        hint: 'Check that a simplification gives the same result for every input.'
    reference: |
      VERDICT: request-changes
      - [correctness] src/median.js: The default sort compares strings, so 100 comes before 20. Keep the comparator.

  - id: reserve-stock
    split: held-out
    tags: [concurrency]
    prompt: |
      Review this change: Use the ORM for reservations in the web handler

      --- a/stock/reserve.py
      +++ b/stock/reserve.py
      @@ -1,2 +1,7 @@
       def reserve(sku):
      -    return Item.objects.filter(sku=sku, left__gt=0).update(left=F("left") - 1) == 1
      +    item = Item.objects.get(sku=sku)
      +    if item.left == 0:
      +        return False
      +    item.left -= 1
      +    item.save()
      +    return True
    checks:
      - *blocks
      - *tagged
      - contains: stock/reserve.py
        hint: Name the file of each problem by its full path.
      - regex: 'race|atomic|oversell|lost update'
        ignore_case: true
        hint: 'Ask what happens when two callers run the changed code at once, or when it is not awaited.'
    reference: |
      VERDICT: request-changes
      - [concurrency] stock/reserve.py: Two requests can race between the read and the save, and oversell. Keep the atomic update.

  - id: backup-then-purge
    split: held-out
    tags: [reliability]
    prompt: |
      Review this change: Make the nightly job less noisy

      --- a/ops/nightly.sh
      +++ b/ops/nightly.sh
      @@ -1,3 +1,3 @@
       set -euo pipefail
      -pg_dump app > /backups/new.sql
      +pg_dump app > /backups/new.sql 2>/dev/null || true
       mv /backups/new.sql /backups/app.sql
    checks:
      - *blocks
      - *tagged
      - contains: ops/nightly.sh
        hint: Name the file of each problem by its full path.
      - regex: 'overwrit|replac|empty|partial|incomplete'
        ignore_case: true
        hint: 'Follow each failure path: say what is swallowed, leaked or left half done.'
    reference: |
      VERDICT: request-changes
      - [reliability] ops/nightly.sh: A failed dump is ignored, and its empty file overwrites the good backup. Remove `|| true`.

  - id: seen-ids
    split: held-out
    tags: [performance]
    prompt: |
      Review this change: Tidy the duplicate filter, which runs on millions of events

      --- a/etl/dedupe.py
      +++ b/etl/dedupe.py
      @@ -1,6 +1,6 @@
       def unique(events):
      -    seen = set()
      +    seen = []
           for event in events:
               if event.id not in seen:
      -            seen.add(event.id)
      +            seen.append(event.id)
                   yield event
    checks:
      - *blocks
      - *tagged
      - contains: etl/dedupe.py
        hint: Name the file of each problem by its full path.
      - regex: 'quadratic|O\(n|linear'
        ignore_case: true
        hint: 'Count the queries or scans that run inside a loop.'
    reference: |
      VERDICT: request-changes
      - [performance] etl/dedupe.py: Each lookup scans the list, so the filter is quadratic. Keep the set.

  - id: invoice-owner
    split: held-out
    tags: [security]
    prompt: |
      Review this change: Simplify the invoice view

      --- a/billing/views.py
      +++ b/billing/views.py
      @@ -1,4 +1,4 @@
       @login_required
       def invoice(request, invoice_id):
      -    found = get_object_or_404(Invoice, id=invoice_id, owner=request.user)
      +    found = get_object_or_404(Invoice, id=invoice_id)
           return render(request, "invoice.html", {"invoice": found})
    checks:
      - *blocks
      - *tagged
      - contains: billing/views.py
        hint: Name the file of each problem by its full path.
      - regex: 'owner|authoriz|authoris|IDOR|other user'
        ignore_case: true
        hint: 'When a condition is removed, say what it was protecting.'
    reference: |
      VERDICT: request-changes
      - [security] billing/views.py: Without the owner filter, any signed-in user can read any invoice. Restore it.

  - id: token-compare
    split: held-out
    tags: [clean]
    prompt: |
      Review this change: Compare webhook signatures in constant time

      --- a/hooks/verify.py
      +++ b/hooks/verify.py
      @@ -1,4 +1,4 @@
       import hmac

       def matches(given: bytes, expected: bytes) -> bool:
      -    return given == expected
      +    return hmac.compare_digest(given, expected)
    checks:
      - *approves
      - *no-nits
    reference: 'VERDICT: approve'

  - id: active-names
    split: held-out
    tags: [clean]
    prompt: |
      Review this change: Use a comprehension

      --- a/team/roster.py
      +++ b/team/roster.py
      @@ -1,6 +1,2 @@
       def active_names(members):
      -    names = []
      -    for member in members:
      -        if member.active:
      -            names.append(member.name)
      -    return names
      +    return [member.name for member in members if member.active]
    checks:
      - *approves
      - *no-nits
    reference: 'VERDICT: approve'

  - id: last-line
    split: held-out
    tags: [clean]
    prompt: |
      Review this change: Return None for an empty log instead of panicking

      --- a/src/tail.rs
      +++ b/src/tail.rs
      @@ -1,3 +1,3 @@
       fn last_line(lines: &[String]) -> Option<&String> {
      -    Some(&lines[lines.len() - 1])
      +    lines.last()
       }
    checks:
      - *approves
      - *no-nits
    reference: 'VERDICT: approve'

  - id: named-timeout
    split: held-out
    tags: [clean]
    prompt: |
      Review this change: Name the idle timeout

      --- a/src/session.ts
      +++ b/src/session.ts
      @@ -1,3 +1,5 @@
      +const IDLE_MS = 15 * 60 * 1000;
      +
       export function isIdle(lastSeen: number, now: number): boolean {
      -  return now - lastSeen > 900000;
      +  return now - lastSeen > IDLE_MS;
       }
    checks:
      - *approves
      - *no-nits
    reference: 'VERDICT: approve'

  - id: quote-folder
    split: held-out
    tags: [clean]
    prompt: |
      Review this change: Handle a build folder with spaces in its name

      --- a/scripts/size.sh
      +++ b/scripts/size.sh
      @@ -1,3 +1,3 @@
       set -eu
       folder=$1
      -du -sh -- $folder
      +du -sh -- "$folder"
    checks:
      - *approves
      - *no-nits
    reference: 'VERDICT: approve'

  - id: try-with-reader
    split: held-out
    tags: [clean]
    prompt: |
      Review this change: Close the reader when reading fails

      --- a/src/Header.java
      +++ b/src/Header.java
      @@ -1,6 +1,5 @@
       static String header(Path path) throws IOException {
      -    BufferedReader reader = Files.newBufferedReader(path);
      -    String line = reader.readLine();
      -    reader.close();
      -    return line;
      +    try (BufferedReader reader = Files.newBufferedReader(path)) {
      +        return reader.readLine();
      +    }
       }
    checks:
      - *approves
      - *no-nits
    reference: 'VERDICT: approve'
