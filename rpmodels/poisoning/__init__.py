"""Reward poisoning: the cheapest attack, what a defender can infer from it, and defenses with proofs."""
