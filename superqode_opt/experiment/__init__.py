"""The plan, the budget, the journal and the scheduling of rollouts."""
