"""The bridge to superagentic-metaharness."""
