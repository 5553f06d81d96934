"""What goes into a rollout's workspace, and what never does."""
