"""The Pyomo formulations of the NP-hard defenses, one in each file."""
