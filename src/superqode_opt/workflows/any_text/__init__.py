"""`optimize` and `loop`: any text, scored by an evaluator script."""
