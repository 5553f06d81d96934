# Works with GNU make 3.81, which macOS ships. Each target sets up .venv by itself.
#
# PYTHON=python3.12   picks the interpreter for a new .venv
# TORCH_INDEX=https://download.pytorch.org/whl/cpu   picks PyTorch's small CPU build on Linux

BIN := .venv/bin
READY := .venv/.installed
export PYTHON TORCH_INDEX

# These run alone: PyTorch takes every core, and metaharness gives each command 10 s.
REAL_MODEL_TESTS := tests/backends/test_embedded.py tests/search/test_real_model.py
TIME_LIMITED_TESTS := tests/outside/test_metaharness.py

.PHONY: help demo docs test test-floors test-integration lint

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
	$(BIN)/pytest -n 2 --dist worksteal $(addprefix --ignore=,$(REAL_MODEL_TESTS))
	@echo "The first run downloads small SmolLM2 models (1 GB at most)."
	$(BIN)/pytest $(REAL_MODEL_TESTS)

test-integration: $(READY) ## Run the tests that need system packages (Debian or Ubuntu), and test the installs
	scripts/install-integration.sh
	$(BIN)/pytest -m integration -n 2 --dist worksteal $(addprefix --ignore=,$(TIME_LIMITED_TESTS))
	$(BIN)/pytest -m integration $(TIME_LIMITED_TESTS)

test-floors: $(READY) ## Run the quick tests on the oldest versions that pyproject.toml allows
	scripts/test-floors.sh

docs: $(READY) ## Write docs/commands.md and the Python API's keywords from the settings
	$(BIN)/python scripts/api_keywords.py
	$(BIN)/python scripts/command_docs.py

lint: $(READY) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

-include benchmarks/*.mk
