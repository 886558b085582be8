"""One adapter per solver. Each module imports its solver, so it is loaded only when that is used."""
