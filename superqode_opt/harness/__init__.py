"""The harness spec, and how it turns an artifact and a task into an outcome."""
