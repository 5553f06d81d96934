.PHONY: bench-harder

bench-harder: $(READY) ## Everyday and harder drafts on the skills in SKILLS, answered through the relay in STATE
	$(BIN)/python -m benchmarks.harder run $(STATE) --skills $(SKILLS)
