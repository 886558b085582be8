"""Remove a solver's tolerance from its answer, so that a defender sees exactly which pairs are tight."""

import numpy as np

from rpmodels.mdp.arrays import Floats, largest
from rpmodels.poisoning.attack.problem import AttackProblem


def settled_rewards(problem: AttackProblem, values: Floats, multipliers: Floats) -> Floats:
    """The poisoned rewards for nearly optimal values and multipliers.

    Optimality makes d = 0 on a trusted pair that holds a multiplier, and under ℓ1 on any pair whose
    multiplier is strictly inside its bounds. The values are moved until that holds to round-off.
    """
    matrix, trusted, unit = problem.mdp.flow.matrix, problem.mdp.trusted_pairs, problem.frame[1]
    change = (problem.demand - matrix @ values) / unit
    multipliers = multipliers / (largest(multipliers[~trusted]) or 1.0)
    pressure = np.where(problem.target.mask, 1.0, multipliers)
    room = np.where(trusted, pressure, np.minimum(pressure, 1 - np.abs(multipliers)) * (problem.p == 1))
    zero = np.abs(change) < np.minimum(1e-3 * room, 1e-6)
    if unit * largest(change[zero]) > problem.target.round_off(problem.mdp.rewards) / 16:
        shift = problem.normal.weighted(zero + 1e-12)(change * zero)
        if largest(matrix @ shift) < 1e-5:
            values = values + unit * shift
    return problem.poisoned(values, tight=-change < np.minimum(pressure, 1e-5) * (problem.p < 2))
