"""Tabular MDPs, policies and planning, on NumPy and SciPy alone."""
