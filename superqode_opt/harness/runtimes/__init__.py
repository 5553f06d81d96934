"""What answers a task: a plain model, the built-in agent, an agent CLI, a command, or several in a workflow."""
