"""Reading the conversation logs of coding agents, for `tasks import`."""
