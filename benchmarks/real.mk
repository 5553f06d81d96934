.PHONY: bench-real-server bench-real

bench-real-server: $(READY) ## Serve SmolLM3-3B and the proposers' queues; STATE=folder keeps every reply
	$(BIN)/python -m benchmarks.search.real.server $(STATE) $(ARGS)

bench-real: $(READY) ## Ours, tuned GEPA and one rewrite on that server; DATA=folder holds the public data; ARGS=--writing for free text
	for step in baseline rewrite ours gepa table; do \
		$(BIN)/python -m benchmarks.search.real $$step --folder $(STATE) --data $(DATA) $(ARGS) || exit; done
