.PHONY: bench-logs

bench-logs: $(READY) ## Measure the time and memory of `tasks import` on 200 MB logs
	$(BIN)/python -m benchmarks.logs
