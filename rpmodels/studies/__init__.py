"""Many runs at once: comparisons of solvers, sweeps, and model files."""
