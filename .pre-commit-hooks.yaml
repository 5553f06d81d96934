- id: skillopt-check
  name: check edited skills
  description: Compares each edited SKILL.md with the last commit. Calls no model.
  entry: superqode-opt skillopt check --baseline git:HEAD
  args: [--max-bytes=50000]
  language: python
  files: (?i)(^|/)SKILL\.md$
  require_serial: true
  verbose: true  # Warnings show even when the hook passes.
