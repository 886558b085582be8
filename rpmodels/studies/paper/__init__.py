"""The experiments of Banihashem, Singla and Radanovic, and two that go beyond them. `reproduce` runs them."""
