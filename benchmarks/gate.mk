.PHONY: bench-gate

bench-gate: $(READY) ## Measure the gate on the simulated model, beside a single-sample gate
	nice $(BIN)/python -m benchmarks.gate
