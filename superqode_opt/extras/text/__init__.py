"""`optimize`: improving any text against an evaluator script."""
