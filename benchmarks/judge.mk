.PHONY: bench-judge bench-memory

bench-judge: $(READY) ## Write the judge's prompts for 30 produced files, as this tree and e78e836 send them
	$(BIN)/python -m venv .venv/judge
	.venv/judge/bin/pip install --quiet openpyxl python-docx python-pptx fpdf2
	$(BIN)/python -m benchmarks.judge prepare .venv/judge/prompts --tools .venv/judge/bin

bench-memory: $(READY) ## Peak memory with 20,000 tasks, and with 200 rollouts that each write 5 MB
	$(BIN)/python -m benchmarks.memory
