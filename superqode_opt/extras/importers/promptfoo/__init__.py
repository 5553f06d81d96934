"""promptfoo configs, and the files of tests that they refer to."""
