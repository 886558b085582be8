"""The cheapest change of rewards that makes a target policy optimal by a margin."""
