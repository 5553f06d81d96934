.PHONY: bench-search bench-search-real

bench-search: $(READY) ## Compare the search with plain GEPA on a simulated model (about 8 minutes)
	$(BIN)/pip install --quiet matplotlib
	$(BIN)/python -m benchmarks.search --plot docs/images/search.png

bench-search-real: $(READY) ## The same on SmolLM2-360M; DATA=folder holds the two public data sets
	$(BIN)/python -m benchmarks.search.real.formats $(or $(DATA),. demo)
