.PHONY: bench-page

bench-page: $(READY) ## Time the report page of a 2,000-task run in Chromium, beside an empty page
	$(BIN)/python -m benchmarks.page
