.PHONY: bench-shrink

bench-shrink: $(READY) ## Shrink padded skills on a simulated model, beside two plainer methods (about 6 minutes)
	$(BIN)/python -m benchmarks.shrink
