"""Restate a problem so that a solver neither drops nor rejects any of its numbers.

Solvers ignore coefficients below a threshold, refuse those above another, and take large bounds for
infinite, all without failing. So, row by row:

1. A row with a coefficient out of range is scaled by a power of two, which is exact.
2. A tiny term on a bounded variable is moved into the row's bounds if it can hardly matter. That
   enlarges the feasible set, so bounds and proofs of infeasibility stay valid.
3. The row is scaled up, within reason, to rescue the other tiny terms.
4. What is still too small is moved into the row's bounds too, which may make them infinite.

The answer is then checked against the original problem.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rpsolvers.problem import Problem

LARGEST_COEFFICIENT = 1e12
LARGEST_BOUND = 1e19
LARGEST_LIFT = 2.0**13
NEGLIGIBLE = 1e-8
COST_RANGE = (1e-3, 1e9)


@dataclass(frozen=True)
class Conditioned:
    """A minimisation whose feasible set contains the original's.

    Attributes:
        row_scale, cost_scale: The factors applied. ``cost_scale`` is negative for a maximisation.
        relaxed: Whether the feasible set may be strictly larger.
        truncated: If a row lost a side to a tiny term on an unbounded variable: the problem with those
            terms left out instead. It is the better one to solve, but proves nothing by itself.
    """

    problem: Problem
    row_scale: np.ndarray | float
    cost_scale: float
    relaxed: bool
    truncated: Problem | None = None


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
    size = np.abs(problem.matrix.data)
    row_scale: np.ndarray | float = 1.0
    relaxed, truncated = False, None
    if size.size and (size.min() <= smallest or size.max() > LARGEST_COEFFICIENT):
        problem, truncated, row_scale, relaxed = _condition_rows(problem, smallest)
    opened = _open_huge_bounds(problem)
    truncated = None if truncated is None else _open_huge_bounds(truncated)
    return Conditioned(opened, row_scale, cost_scale, relaxed or opened is not problem, truncated)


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


def _condition_rows(problem: Problem, smallest: float) -> tuple[Problem, Problem | None, np.ndarray, bool]:
    matrix, count = problem.matrix, problem.rows
    rows = np.repeat(np.arange(count), np.diff(matrix.indptr))
    size = np.abs(matrix.data)
    lower, upper = problem.lower[matrix.indices], problem.upper[matrix.indices]

    largest = _row_maximum(size, rows, count)
    largest[largest == 0] = 1.0
    has_tiny = np.bincount(rows, size <= smallest, count) > 0
    scale = np.where(has_tiny & (largest < 1), 1 / _power_of_two(largest), 1.0)
    scale = np.where(largest > LARGEST_COEFFICIENT, 2.0**20 / _power_of_two(largest), scale)
    size = size * scale[rows]

    tiny = size <= smallest
    reach = np.where(tiny, size * np.maximum(np.abs(lower), np.abs(upper)), 0.0)
    negligible = tiny & (reach * np.bincount(rows, tiny, count)[rows] <= NEGLIGIBLE)
    room = np.minimum(LARGEST_LIFT, LARGEST_COEFFICIENT / (2 * largest * scale))
    needed = _power_of_two(np.maximum(1.01 * smallest / np.maximum(size, 1e-200), 1.0))
    rescued = tiny & ~negligible & (needed <= room[rows])
    scale *= np.maximum(1.0, _row_maximum(needed[rescued], rows[rescued], count))

    moved = tiny & ~rescued
    data = matrix.data * scale[rows]
    with np.errstate(invalid="ignore"):
        ends = np.nan_to_num(
            data[moved] * np.array([lower[moved], upper[moved]]), posinf=np.inf, neginf=-np.inf
        )
    least, most = ends.min(axis=0), ends.max(axis=0)
    kept = sparse.csr_array((np.where(moved, 0.0, data), matrix.indices, matrix.indptr), shape=matrix.shape)
    scaled = problem.replace(
        matrix=kept, row_lower=problem.row_lower * scale, row_upper=problem.row_upper * scale
    )
    relaxation = scaled.replace(
        row_lower=scaled.row_lower - np.bincount(rows[moved], most, count),
        row_upper=scaled.row_upper - np.bincount(rows[moved], least, count),
    )
    is_loose = (moved & ~negligible).any()
    return relaxation, scaled if is_loose else None, scale, bool(moved.any())
