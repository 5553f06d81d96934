"""The text being optimized: skills, edits, diffs and bounds."""
