.PHONY: bench-gate

bench-gate: $(READY) ## Measure the error rates and the cost of the gate and the advice, on simulated models
	nice $(BIN)/python -m benchmarks.gate
