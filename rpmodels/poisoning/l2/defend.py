"""Solve (P3), repair the answer until it is safe, and bound it by planning."""

import math
from collections.abc import Iterator

import numpy as np

from rpmodels.mdp.arrays import Floats, largest
from rpmodels.mdp.planning import optimise
from rpmodels.poisoning.knowledge import Knowledge
from rpmodels.poisoning.l2.lp import Answer, SafetyLP
from rpmodels.poisoning.l2.repair import Trial, avoiding
from rpmodels.poisoning.outcome import Outcome
from rpmodels.poisoning.witness import Direction
from rpmodels.progress import report
from rpmodels.solving import Backend

SIMPLEX_PAIRS = 400
"""Up to this size the simplex method is as fast as any, and its vertex needs no repair."""
GOOD_ENOUGH = 1e-5
"""No further route is tried once the bounds are this close, relative to the drop in score."""


def defend_l2(known: Knowledge, backend: Backend) -> Outcome:
    """The best safe policy. Each route's answer counts only for what can be proved from it."""
    target = Trial(known, known.target.mask.astype(np.float64))
    if target.safe:
        return Outcome(target.probabilities, known.target_score, "the observed optimum is safe")
    lp = SafetyLP(known)
    best, least_drop, method, rounds = None, 0.0, "", 0
    for answer in _answers(known, lp, backend):
        rounds += 1
        repaired = None if answer.occupancy is None else _repaired(known, lp, answer.occupancy, backend)
        if repaired is None and best is None and (direction := _ruin(known, lp, target, backend)) is not None:
            return Outcome(
                None, -math.inf, answer.method, directions=(Direction(direction, 2.0),), rounds=rounds
            )
        if repaired is not None and (best is None or repaired.drop < best.drop):
            best, method = repaired, answer.method
        if answer.multipliers is not None:
            least_drop = max(least_drop, _least_drop(known, answer.multipliers))
        close = GOOD_ENOUGH * least_drop + known.allowance(known.target_score - least_drop)
        if backend.stopped or (best is not None and best.drop - least_drop <= close):
            break
    if best is None and known.floor is not None:
        best, method = Trial(known, known.mdp.pairs.indicator(known.floor.chosen)), "avoiding the target"
    if best is None:
        return Outcome(None, known.target_score - least_drop, "(P3), unfinished", rounds=rounds)
    residual = largest(np.minimum(best.slack, 0.0))
    return Outcome(
        best.probabilities, known.target_score - least_drop, method, residual=residual, rounds=rounds
    )


def _answers(known: Knowledge, lp: SafetyLP, backend: Backend) -> Iterator[Answer]:
    """The answer of each route in turn: the chosen solver's first, then the fastest."""
    report("Solving (P3)")
    if not backend.automatic:
        yield _from_model(known, backend)
    routes = [("highs", "simplex"), ("clarabel", None)]
    if len(known.mdp.pairs) > SIMPLEX_PAIRS:
        routes = [("clarabel", None), ("highs", "interior")]
    for solver, method in routes:
        yield lp.answer(
            backend.for_proofs().attempt(lp.problem, prefer=solver, method=method, tolerance=1e-9)
        )


def _from_model(known: Knowledge, backend: Backend) -> Answer:
    from rpmodels.control.algebra import values_of
    from rpmodels.poisoning.models.l2_defense import l2_formulation

    model = l2_formulation(known)
    large = len(known.mdp.pairs) > SIMPLEX_PAIRS
    solution = backend.solve(model, tolerance=1e-9, method="interior" if large else None)
    return Answer(
        None if solution.x is None else values_of(model.occupancy),
        None if solution.duals is None else solution.duals[-len(model.safety) :] * model.unit.value,
        f"Pyomo LP on {solution.solver}",
    )


def _repaired(known: Knowledge, lp: SafetyLP, occupancy: Floats, backend: Backend) -> Trial | None:
    """The solver's policy if it is safe, and otherwise its cheapest safe mixture with a strictly safe one."""
    report("Checking the policy")
    trial = Trial.of(known, occupancy, dust=1e-9)
    if trial.safe:
        return trial
    for anchor in avoiding(known):
        if mixed := trial.mixed_with(anchor):
            return mixed
    for rays in (np.ones(len(trial.slack), dtype=np.bool_), trial.violated):
        roomiest = _greatest_slack(known, lp, rays, backend).occupancy
        if roomiest is not None and (mixed := trial.mixed_with(Trial.of(known, roomiest, dust=1e-12))):
            return mixed
    return None


def _greatest_slack(known: Knowledge, lp: SafetyLP, rays: np.ndarray, backend: Backend) -> Answer:
    method = "interior" if len(known.mdp.pairs) > SIMPLEX_PAIRS else None
    return lp.answer(backend.for_proofs().attempt(lp.greatest_slack(rays), method=method, tolerance=1e-10))


def _change(known: Knowledge, multipliers: Floats) -> Floats:
    """A plausible change from the observed rewards to the true ones."""
    return np.where(known.trusted, 0.0, known.cone.member(multipliers))


def _least_drop(known: Knowledge, multipliers: Floats) -> float:
    """Every safe policy drops at least this much: it scores no more than the best under any plausible reward."""
    return -optimise(known.mdp.flow, _change(known, multipliers) - known.disadvantage).bound


def _ruin(known: Knowledge, lp: SafetyLP, target: Trial, backend: Backend) -> Floats | None:
    """A plausible change under which every policy loses, which proves that none is safe."""
    if known.avoidance is not None:
        return None
    for multipliers in _suspects(known, lp, target, backend):
        change = _change(known, multipliers)
        if largest(change) > 0:
            change /= largest(change)
            if optimise(known.mdp.flow, change).bound < -known.target.round_off(change):
                return change
    return None


def _suspects(known: Knowledge, lp: SafetyLP, target: Trial, backend: Backend) -> Iterator[Floats]:
    """The rays that hurt the target most, one at a time, and then the duals of the greatest slack."""
    count = len(target.slack)
    for ray in np.argsort(target.slack)[: min(5, target.violated.sum())]:
        yield np.eye(1, count, ray)[0]
    multipliers = _greatest_slack(known, lp, np.ones(count, dtype=np.bool_), backend).multipliers
    if multipliers is not None:
        yield multipliers
