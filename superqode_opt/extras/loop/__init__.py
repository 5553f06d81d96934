"""`loop`: the step-by-step loop in which a coding agent proposes."""
