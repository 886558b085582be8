"""Trials in which poisoned rewards reach the defender damaged, as they do through real files."""

import warnings
from collections import Counter

import cvxpy as cp
import numpy as np

import rpmodels as rp
from tests.oracle import paper
from tests.poisoning.cases import case

REWARDS = {f"{d} decimals": lambda r, d=d: np.round(r, d) for d in range(1, 9)} | {
    "integers": np.round,
    "5 significant digits": lambda r: np.array([float(f"{x:.5g}") for x in r]),
    "float32": lambda r: r.astype(np.float32).astype(float),
}
PROBABILITIES = {f"probabilities to {d} decimals": d for d in range(4, 9)}
DAMAGE = (*REWARDS, *PROBABILITIES, "margin withheld", "poisoned by CVXPY")


def by_cvxpy(given, p, epsilon, squared):
    """The attack as others write it, on the open solver that CVXPY picks for it, at default tolerances."""
    rows, _ = paper.phi(given.dense, given.target, given.margin)
    rewards = cp.Variable(rows.shape[1])
    change = rewards - given.dense.rewards
    cost = cp.sum_squares(change) if squared else cp.norm(change, p)
    with warnings.catch_warnings(action="ignore"):
        cp.Problem(cp.Minimize(cost), [rows @ rewards <= -epsilon]).solve("OSQP" if squared else "CLARABEL")
    return rewards.value


def trial(seed, damage):
    """'true', 'false', 'refused' or 'no guarantee', under default settings."""
    given, p = case(seed), 1 + seed % 2
    mdp, epsilon = given.mdp, (0.1, 1 / 3, 2.0)[seed // 7 % 3]
    rewards = given.attack(p, epsilon).poisoned.rewards
    if damage == "poisoned by CVXPY":
        rewards = by_cvxpy(given, p, epsilon, squared=seed % 4 == 1)
    rows = mdp.transitions.toarray()
    observed = rp.MDP.from_pairs(
        mdp.pairs,
        np.round(rows, PROBABILITIES[damage]) if damage in PROBABILITIES else rows,
        REWARDS.get(damage, np.array)(rewards),
        mdp.discount,
        mdp.initial,
        terminals=mdp.terminals,
        teleport=mdp.teleport,
        margin=None if damage == "margin withheld" or seed % 5 == 0 else given.margin,
    )
    try:
        defense = rp.defend(observed, p)
    except rp.InputError as error:
        assert "in doubt" in str(error)
        return "refused"
    if defense.policy is None:
        return "no guarantee"
    return "true" if paper.score(given.dense, defense.policy.probabilities) >= defense.guarantee else "false"


def tally(damage, seeds):
    return Counter(trial(seed, damage) for seed in seeds)
