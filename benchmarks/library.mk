.PHONY: bench-library bench-library-real

bench-library: $(READY) ## Planning with 500 skills, and a pull request's false alarms; DATA=folder holds recorded-outcomes
	$(BIN)/python -m benchmarks.library.planning
	nice $(BIN)/python -m benchmarks.library.false_alarms $(DATA)

bench-library-real: $(READY) ## Ten descriptions tuned together and alone, on the server of bench-real-server
	$(BIN)/python -m benchmarks.library.tuning $(STATE) $(DATA)
