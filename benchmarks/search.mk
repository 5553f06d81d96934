.PHONY: bench-search

bench-search: $(READY) ## Compare the search with tuned GEPA on simulated models (about 6 minutes)
	$(BIN)/python -m benchmarks.search
