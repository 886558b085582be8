"""One Pyomo formulation per file. None of them solves anything."""
