"""Restate a problem so that a solver neither drops nor rejects any of its numbers.

Solvers ignore coefficients below a threshold, refuse those above another, and take large bounds for
infinite, all without failing. So, row by row:

1. A row with a coefficient out of range is scaled by a power of two, which is exact.
2. A tiny term on a bounded variable is moved into the row's bounds if it can hardly matter. That
   enlarges the feasible set, so bounds and proofs of infeasibility stay valid.
3. The row is scaled up, within reason, to rescue the other tiny terms.
4. What is still too small is moved into the row's bounds too, which may make them infinite.

Keeping a small term is not enough. Presolve neglects it in one step and counts it in the next, and so can
cut off a solution at which its row is tight. Such fragile rows can be widened, which is a relaxation too.

The answer is then checked against the original problem.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from rpsolvers.problem import Problem
from rpsolvers.propagation import implied_bounds

LARGEST_COEFFICIENT = 1e12
LARGEST_BOUND = 1e19
LARGEST_LIFT = 2.0**13
SMALL = 1e-6
NEGLIGIBLE = 1e-8
ROUND_OFF = 1e-12
COST_RANGE = (1e-3, 1e9)


@dataclass(frozen=True)
class Conditioned:
    """A minimisation whose feasible set contains the original's.

    Attributes:
        row_scale, cost_scale: The factors applied. ``cost_scale`` is negative for a maximisation.
        relaxed: Whether the feasible set may be strictly larger.
        truncated: If a row lost a side to a tiny term on an unbounded variable: the problem with those
            terms left out instead. It is the better one to solve, but proves nothing by itself.
        fragile: The rows, if any, with a term whose effect is near the solvers' tolerances.
    """

    problem: Problem
    cost_scale: float
    row_scale: np.ndarray | float = 1.0
    relaxed: bool = False
    truncated: Problem | None = None
    fragile: np.ndarray | None = None

    def widened(self, slack: float) -> Conditioned:
        """Give each fragile row some slack on both sides."""
        if self.fragile is None:
            return self
        problem, room = self.problem, slack * self.fragile
        wider = problem.replace(row_lower=problem.row_lower - room, row_upper=problem.row_upper + room)
        return replace(self, problem=wider)


def condition(problem: Problem, smallest: float) -> Conditioned:
    """Prepare ``problem`` for a solver that drops coefficients of magnitude ``smallest`` or less."""
    cost_scale = problem.sign * _cost_scale(problem)
    if cost_scale != 1:
        problem = problem.replace(
            cost=cost_scale * problem.cost,
            hessian=None if problem.hessian is None else cost_scale * problem.hessian,
            offset=cost_scale * problem.offset,
            maximize=False,
        )
    conditioned = Conditioned(problem, cost_scale)
    size = problem.magnitudes[0].data
    if size.size and (size.min() < SMALL or size.max() > LARGEST_COEFFICIENT):
        conditioned = _condition_rows(problem, cost_scale, smallest)
    opened = _open_huge_bounds(conditioned.problem)
    if opened is conditioned.problem:
        return conditioned
    return replace(conditioned, problem=opened, relaxed=True, truncated=None)


def _power_of_two(size: np.ndarray | float) -> np.ndarray:
    """The least power of two that is at least ``size``, kept clear of overflow."""
    return np.exp2(np.clip(np.ceil(np.log2(size)), -900, 900))


def _cost_scale(problem: Problem) -> float:
    """Optimality tolerances are absolute, so any point looks optimal for a tiny objective."""
    largest = np.abs(problem.cost).max(initial=0.0)
    if problem.hessian is not None:
        largest = max(largest, np.abs(problem.hessian.data).max())
    if largest == 0 or COST_RANGE[0] <= largest <= COST_RANGE[1]:
        return 1.0
    return float((1.0 if largest < 1 else 2.0**20) / _power_of_two(largest))


def _is_huge(bounds: np.ndarray) -> np.ndarray:
    size = np.abs(bounds)
    return (size >= LARGEST_BOUND) & (size < np.inf)


def _open_huge_bounds(problem: Problem) -> Problem:
    """Relax each bound that a solver would take for infinite."""
    sides = {"lower": -np.inf, "upper": np.inf, "row_lower": -np.inf, "row_upper": np.inf}
    if not _is_huge(np.concatenate([getattr(problem, side) for side in sides])).any():
        return problem
    bounds = {side: getattr(problem, side) for side in sides}
    return problem.replace(**{s: np.where(_is_huge(bounds[s]), sides[s], bounds[s]) for s in sides})


def _row_maximum(values: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    maximum = np.zeros(count)
    np.maximum.at(maximum, rows, values)
    return maximum


def _condition_rows(problem: Problem, cost_scale: float, smallest: float) -> Conditioned:
    matrix, count = problem.matrix, problem.rows
    rows = np.repeat(np.arange(count), np.diff(matrix.indptr))
    size = np.abs(matrix.data)
    largest = _row_maximum(size, rows, count)
    largest[largest == 0] = 1.0
    has_small = np.bincount(rows, size < SMALL, count) > 0
    scale = np.where(has_small & (largest < 1), 1 / _power_of_two(largest), 1.0)
    scale = np.where(largest > LARGEST_COEFFICIENT, 2.0**20 / _power_of_two(largest), scale)
    size = size * scale[rows]

    tiny = size <= smallest
    needed = _power_of_two(np.maximum(1.01 * smallest / np.maximum(size, 1e-200), 1.0))
    liftable = needed <= np.minimum(LARGEST_LIFT, LARGEST_COEFFICIENT / (2 * largest * scale))[rows]
    domain = np.array([problem.lower, problem.upper])[:, matrix.indices]
    if np.isinf(domain[:, tiny & ~liftable]).any():
        domain = np.array(implied_bounds(problem))[:, matrix.indices]
    reach = size * np.abs(domain).max(axis=0)
    negligible = reach <= NEGLIGIBLE / np.maximum(1, np.bincount(rows, tiny, count))[rows]
    rescued = tiny & liftable & ~negligible
    scale *= np.maximum(1.0, _row_maximum(needed[rescued], rows[rescued], count))

    moved = tiny & ~rescued
    data = matrix.data * scale[rows]
    ends = data[moved] * domain[:, moved]
    truncated = problem.replace(
        matrix=sparse.csr_array((np.where(moved, 0.0, data), matrix.indices, matrix.indptr), matrix.shape),
        row_lower=problem.row_lower * scale,
        row_upper=problem.row_upper * scale,
    )
    relaxation = truncated.replace(
        row_lower=truncated.row_lower - np.bincount(rows[moved], ends.max(axis=0), count),
        row_upper=truncated.row_upper - np.bincount(rows[moved], ends.min(axis=0), count),
    )
    fragile = np.bincount(rows, (size < SMALL) & (reach > ROUND_OFF), count) > 0
    return Conditioned(
        relaxation,
        cost_scale,
        scale,
        relaxed=bool(moved.any()),
        truncated=truncated if (moved & ~negligible).any() else None,
        fragile=fragile if fragile.any() else None,
    )
