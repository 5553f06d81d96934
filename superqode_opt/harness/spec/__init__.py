"""The harness spec: reading it, and optimizing it as an artifact."""
