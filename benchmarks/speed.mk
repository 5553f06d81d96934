.PHONY: bench-speed bench-cluster

bench-speed: $(READY) ## Time whole runs beside promptfoo, inspect-ai and superqode (Linux; about 6 minutes)
	benchmarks/speed/install-peers.sh
	$(BIN)/python -m benchmarks.speed

bench-cluster: $(READY) ## Time four Dask workers against one, each in its own network namespace (Linux)
	$(BIN)/python -m benchmarks.cluster
