"""`harness optimize`, with its bridge to metaharness."""
