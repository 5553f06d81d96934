.PHONY: bench-workspaces

bench-workspaces: $(READY) ## Measure a rollout's workspace and sandbox, beside a plain copy and subprocess
	$(BIN)/python -m benchmarks.workspaces
