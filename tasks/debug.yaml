# Model-written bugs. A report gives one symptom; the tests, which arrive after the agent ends, hold the whole docstring.
tasks:
  - id: pages
    split: held-in
    prompt: "With 21 items at 10 a page, the last item cannot be reached. Find the bug and fix it."
    files: {pages.py: debug/src/pages.py}
    checks:
      - command: python3 test_pages.py
        files: {test_pages.py: debug/tests/pages.py}
  - id: median
    split: held-in
    prompt: "The median of [9, 1, 5] comes out as 1. Find the bug and fix it."
    files: {median.py: debug/src/median.py}
    checks:
      - command: python3 test_median.py
        files: {test_median.py: debug/tests/median.py}
  - id: leap
    split: held-in
    prompt: "The calendar shows a 29 February in 1900. Find the bug and fix it."
    files: {leap.py: debug/src/leap.py}
    checks:
      - command: python3 test_leap.py
        files: {test_leap.py: debug/tests/leap.py}
  - id: versions
    split: held-in
    prompt: "The updater offers 1.9 although 1.10 is out. Find the bug and fix it."
    files: {versions.py: debug/src/versions.py}
    checks:
      - command: python3 test_versions.py
        files: {test_versions.py: debug/tests/versions.py}
  - id: chunks
    split: held-in
    prompt: "The last batch of an upload is never sent. Find the bug and fix it."
    files: {chunks.py: debug/src/chunks.py}
    checks:
      - command: python3 test_chunks.py
        files: {test_chunks.py: debug/tests/chunks.py}
  - id: stem
    split: held-in
    prompt: "report.txt is exported as repor. Find the bug and fix it."
    files: {stem.py: debug/src/stem.py}
    checks:
      - command: python3 test_stem.py
        files: {test_stem.py: debug/tests/stem.py}
  - id: setting
    split: held-in
    prompt: "A setting whose value holds an equals sign crashes the loader. Find the bug and fix it."
    files: {setting.py: debug/src/setting.py}
    checks:
      - command: python3 test_setting.py
        files: {test_setting.py: debug/tests/setting.py}
  - id: unique
    split: held-in
    prompt: "Removing repeated authors changes their order. Find the bug and fix it."
    files: {unique.py: debug/src/unique.py}
    checks:
      - command: python3 test_unique.py
        files: {test_unique.py: debug/tests/unique.py}
  - id: retries
    split: held-in
    prompt: "Setting retries to 0 does not turn retries off. Find the bug and fix it."
    files: {retries.py: debug/src/retries.py}
    checks:
      - command: python3 test_retries.py
        files: {test_retries.py: debug/tests/retries.py}
  - id: overlap
    split: held-in
    prompt: "A booking from 10 to 11 is refused after one from 9 to 10. Find the bug and fix it."
    files: {overlap.py: debug/src/overlap.py}
    checks:
      - command: python3 test_overlap.py
        files: {test_overlap.py: debug/tests/overlap.py}
  - id: clock
    split: held-out
    prompt: "A track of 65 seconds shows as 1:5. Find the bug and fix it."
    files: {clock.py: debug/src/clock.py}
    checks:
      - command: python3 test_clock.py
        files: {test_clock.py: debug/tests/clock.py}
  - id: cents
    split: held-out
    prompt: "An item at 19.99 is charged as 1998 cents. Find the bug and fix it."
    files: {cents.py: debug/src/cents.py}
    checks:
      - command: python3 test_cents.py
        files: {test_cents.py: debug/tests/cents.py}
  - id: tail
    split: held-out
    prompt: "Asking for the last 0 lines prints the whole log. Find the bug and fix it."
    files: {tail.py: debug/src/tail.py}
    checks:
      - command: python3 test_tail.py
        files: {test_tail.py: debug/tests/tail.py}
  - id: subpath
    split: held-out
    prompt: "Syncing /data also syncs /database. Find the bug and fix it."
    files: {subpath.py: debug/src/subpath.py}
    checks:
      - command: python3 test_subpath.py
        files: {test_subpath.py: debug/tests/subpath.py}
  - id: ordinal
    split: held-out
    prompt: "The ranking says 11st. Find the bug and fix it."
    files: {ordinal.py: debug/src/ordinal.py}
    checks:
      - command: python3 test_ordinal.py
        files: {test_ordinal.py: debug/tests/ordinal.py}
  - id: initials
    split: held-out
    prompt: "A name with two spaces in a row crashes the avatar. Find the bug and fix it."
    files: {initials.py: debug/src/initials.py}
    checks:
      - command: python3 test_initials.py
        files: {test_initials.py: debug/tests/initials.py}
