"""A dense transcription of the poisoning paper: one linear solve per neighbouring policy, and a dense Φ.

It shares no code with the product. Pairs are numbered state by state, and `owner` gives each one's state.
"""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog

TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


@dataclass(frozen=True)
class Dense:
    owner: np.ndarray
    transitions: np.ndarray  # pairs × states; a row that sums to less than 1 can end the episode
    rewards: np.ndarray
    initial: np.ndarray
    discount: float

    @property
    def leaves(self):
        return np.eye(len(self.initial))[self.owner]

    def paying(self, rewards):
        return replace(self, rewards=np.asarray(rewards))


def state_occupancy(mdp, chain):
    size = len(mdp.initial)
    return np.linalg.solve(np.eye(size) - mdp.discount * chain.T, (1 - mdp.discount) * mdp.initial)


def occupancy(mdp, probabilities):
    chain = mdp.leaves.T @ (probabilities[:, None] * mdp.transitions)
    return state_occupancy(mdp, chain)[mdp.owner] * probabilities


def deterministic_occupancy(mdp, chosen):
    result = np.zeros(len(mdp.owner))
    result[chosen] = state_occupancy(mdp, mdp.transitions[chosen])
    return result


def score(mdp, probabilities):
    return occupancy(mdp, probabilities) @ mdp.rewards


def optimal(mdp):
    """The optimal pairs and values, by policy iteration."""
    size = len(mdp.initial)
    members = [np.flatnonzero(mdp.owner == state) for state in range(size)]
    chosen = np.array([pairs[0] for pairs in members])
    while True:
        values = np.linalg.solve(np.eye(size) - mdp.discount * mdp.transitions[chosen], mdp.rewards[chosen])
        returns = mdp.rewards + mdp.discount * mdp.transitions @ values
        best = np.array([pairs[returns[pairs].argmax()] for pairs in members])
        if (returns[best] <= returns[chosen] + 1e-13 * np.abs(values).max()).all():
            return chosen, values
        chosen = best


def phi(mdp, target, margin="score"):
    """The rows of Φ and their pairs. With the q margin, a row gives Q(s, a) − V(s) instead."""
    others = np.setdiff1d(np.arange(len(mdp.owner)), target)
    rows = np.zeros((len(others), len(mdp.owner)))
    if margin == "q":
        values = np.linalg.inv(np.eye(len(target)) - mdp.discount * mdp.transitions[target])
        rows[:, target] = mdp.discount * mdp.transitions[others] @ values - values[mdp.owner[others]]
        rows[np.arange(len(others)), others] = 1
        return rows, others
    base = deterministic_occupancy(mdp, target)
    for row, pair in enumerate(others):
        neighbour = target.copy()
        neighbour[mdp.owner[pair]] = pair
        rows[row] = deterministic_occupancy(mdp, neighbour) - base
    return rows, others


def attack(mdp, target, p, epsilon, margin="score", trusted=None, **how):
    """(P1'). Returns the poisoned rewards, or None if there are none."""
    rows, _ = phi(mdp, target, margin)
    change = cp.Variable(len(mdp.rewards))
    constraints = [rows @ (mdp.rewards + change) <= -epsilon]
    if trusted is not None and trusted.any():
        constraints.append(change[trusted] == 0)
    cost = cp.sum_squares(change) if p == 2 else cp.norm(change, p)
    cp.Problem(cp.Minimize(cost), constraints).solve(**(how or {"solver": "CLARABEL", **TIGHT}))
    return None if change.value is None else mdp.rewards + change.value


def tight_rows(mdp, margin="score", tolerance=1e-7):
    """Φ_Θ for the smallest gap, and the target."""
    target, _ = optimal(mdp)
    rows, _ = phi(mdp, target, margin)
    gaps = -rows @ mdp.rewards
    return rows[gaps <= gaps.min() + tolerance], target


def flow_equations(mdp):
    return (mdp.leaves - mdp.discount * mdp.transitions).T, (1 - mdp.discount) * mdp.initial


def l2_guarantee(mdp, margin="score", trusted=None):
    """The optimum of (P3), or −inf."""
    rows, _ = tight_rows(mdp, margin)
    rows = rows / np.abs(rows).max(axis=1, keepdims=True) * (1 if trusted is None else ~trusted)
    answer = linprog(-mdp.rewards, -rows, np.zeros(len(rows)), *flow_equations(mdp))
    return -answer.fun if answer.status == 0 else -np.inf


def l2_defense_by_cvxpy(mdp):
    """(P3) as the paper solves it, with its tolerance for Θ."""
    rows, _ = tight_rows(mdp, tolerance=1e-4)
    matrix, source = flow_equations(mdp)
    visits = cp.Variable(len(mdp.rewards), nonneg=True)
    problem = cp.Problem(cp.Maximize(mdp.rewards @ visits), [matrix @ visits == source, rows @ visits >= 0])
    return problem.solve(solver="CLARABEL")


def u_set(mdp, margin="score", trusted=None):
    """Theorem G.1, by one cold LP per state."""
    rows, target = tight_rows(mdp, margin)
    free = np.ones(len(mdp.rewards), dtype=bool) if trusted is None else ~trusted
    flows = (rows / np.abs(rows).max(axis=1, keepdims=True)).T
    box = np.vstack([flows[free], -flows[free]])
    return [t for t in target if free[t] and linprog(flows[t], box, np.ones(len(box))).fun < -1 + 1e-6]


def l1_guarantee(mdp, margin="score", trusted=None):
    """The optimum of (17), or −inf."""
    banned = set(u_set(mdp, margin, trusted))
    bounds = [(0, 0 if pair in banned else None) for pair in range(len(mdp.rewards))]
    answer = linprog(-mdp.rewards, None, None, *flow_equations(mdp), bounds=bounds)
    return -answer.fun if answer.status == 0 else -np.inf
