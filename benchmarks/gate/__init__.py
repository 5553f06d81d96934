"""The decision's error rates and cost. Run `python -m benchmarks.gate`."""
