"""Settle most of U without an LP solver: by single rays, then by a first-order method on all pairs at once."""

from typing import Any

import numpy as np
from scipy import sparse

from rpmodels.mdp.arrays import Integers
from rpmodels.mdp.linear import blocks
from rpmodels.poisoning.l1.tally import Tally
from rpmodels.progress import report
from rpmodels.solving import Backend

SMALLEST_ENTRY = 3e-4
"""Entries of G below this do not steer the search. Certificates are checked on the whole of G."""
SWEEPS = (4, 4, 8, 16, 32, 64, 128, 256, 512)
"""Iterations between checks."""


def scan_rays(tally: Tally, backend: Backend) -> sparse.csr_array | None:
    """Try each ray of K, and bound each w_t by the sum of its negative entries. Returns G's larger entries."""
    cone, count = tally.cone, len(tally.inside)
    lowest, sketch = np.zeros(count), []
    for block in blocks(len(cone.tight), count):
        if backend.stopped:
            return None
        report("Trying single rays", block.start, len(cone.tight))
        rays, free = cone.target.rays(cone.tight[block]), tally.free_tight[block]
        tally.admit_flows(rays, np.where(free, 1.0, 1e-9))
        lowest += np.minimum(rays, 0.0) @ free
        lowest[(rays[:, ~free] < -1e-13).any(axis=1)] = -np.inf
        sketch.append(sparse.csc_array(np.where(np.abs(rays) > SMALLEST_ENTRY, rays, 0.0).astype(np.float32)))
    tally.exclude_bounded(np.arange(count), lowest)
    return sparse.hstack(sketch).tocsr()


def search(tally: Tally, sketch: sparse.csr_array, states: Integers, backend: Backend) -> None:
    """Run the primal-dual hybrid gradient method on each state's LP, side by side, until it is decided.

    The LP of t leaves w_t itself unbounded, so that a member usually shows with room to spare.
    """
    matrix: Any = sketch.toarray() if sketch.nnz > 0.06 * sketch.shape[0] * sketch.shape[1] else sketch
    for block in blocks(len(states), max(sketch.shape) // 2):
        report("Screening target pairs", block.start, len(states))
        _search_block(tally, matrix, states[block][tally.undecided[states[block]]], backend)


def _search_block(tally: Tally, matrix: Any, states: Integers, backend: Backend) -> None:
    sizes = abs(matrix)
    primal_step = (1 / np.maximum(sizes.sum(axis=0), 1e-3))[:, None]
    dual_step = (1 / np.maximum(sizes.sum(axis=1), 1e-3))[:, None]
    most = np.where(tally.free_tight, 1.0, 1e3).astype(np.float32)[:, None]
    descend, ascend = _scaled(matrix.T, primal_step), _scaled(matrix, dual_step * tally.free_targets[:, None])
    weights = np.zeros((matrix.shape[1], len(states)), dtype=np.float32)
    prices = np.zeros((matrix.shape[0], len(states)), dtype=np.float32)
    for sweeps in SWEEPS:
        if not len(states) or backend.stopped:
            return
        own = (states, np.arange(len(states)))
        for _ in range(sweeps):
            prices[own] = 1.0
            moved = np.minimum(np.maximum(weights - descend @ prices, 0.0), most)
            prices += ascend @ (2 * moved - weights)
            prices -= np.minimum(np.maximum(prices, -dual_step), dual_step)
            weights = moved
        prices[own] = 0.0
        tally.admit(weights.astype(np.float64))
        tally.exclude(states, prices.astype(np.float64))
        left = tally.undecided[states]
        states, weights, prices = states[left], weights[:, left].copy(), prices[:, left].copy()


def _scaled(matrix: Any, rows: Any) -> Any:
    return sparse.csr_array(matrix * rows) if sparse.issparse(matrix) else matrix * rows
