"""How many planted faults a judge finds, by what it is shown."""
