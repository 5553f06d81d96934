# Works with GNU make 3.81, which macOS ships. Each target sets up .venv by itself.
#
# PYTHON=python3.12   picks the interpreter for a new .venv
# TORCH_INDEX=https://download.pytorch.org/whl/cpu   picks PyTorch's small CPU build on Linux

BIN := .venv/bin
READY := .venv/.installed
export PYTHON TORCH_INDEX

.PHONY: help demo test test-integration lint

help: ## List these targets
	@grep -hE '^[a-z][a-z0-9-]*:.*## ' $(MAKEFILE_LIST) | awk -F ':.*## ' '{printf "  make %-18s %s\n", $$1, $$2}'

$(READY): pyproject.toml
	@scripts/setup-venv.sh
	@touch $@

demo: $(READY) ## Optimize an example skill on a small local model, with no key
	@echo "The first run downloads SmolLM2-360M-Instruct (about 730 MB)."
	$(BIN)/superqode-opt skills optimize commit-subject --harness harness/demo.yaml \
		--tasks tasks/commit-subject.yaml --reflection-lm none --live

test: $(READY) ## Run the tests
	@echo "The first run downloads small SmolLM2 models (1 GB at most)."
	$(BIN)/pytest -n 2

# pytest exits 5 where no test is selected.
test-integration: $(READY) ## Run the tests that need system packages (Debian or Ubuntu)
	scripts/install-integration.sh
	$(BIN)/pytest -m integration || [ $$? -eq 5 ]

lint: $(READY) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

-include benchmarks/*.mk
