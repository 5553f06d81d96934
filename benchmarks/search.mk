.PHONY: bench-search bench-search-real

bench-search: $(READY) ## Compare the search with tuned GEPA on simulated models (about 6 minutes)
	$(BIN)/python -m benchmarks.search

bench-search-real: $(READY) ## The same on SmolLM2-360M; DATA=folder holds the two public data sets
	$(BIN)/python -m benchmarks.search.real.formats $(or $(DATA),. demo)
