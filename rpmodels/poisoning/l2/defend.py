"""Solve (P3), repair the answer until it is safe, and bound it by planning."""

import math
from collections.abc import Iterator

import numpy as np

import rpsolvers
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
CORRECTIONS = 4
GOOD_ENOUGH = 1e-6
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
        if answer.multipliers is not None:
            least_drop = max(least_drop, _least_drop(known, answer.multipliers))
        enough = (1 + GOOD_ENOUGH) * least_drop + known.allowance(known.target_score - least_drop)
        for repaired in () if answer.occupancy is None else _repairs(known, lp, answer.occupancy, backend):
            if best is None or repaired.drop < best.drop:
                best, method = repaired, answer.method
            if best.drop <= enough:
                break
        if best is not None and best.drop <= enough:
            break
        if best is None and (direction := _ruin(known, lp, target, backend)) is not None:
            return Outcome(
                None, -math.inf, answer.method, directions=(Direction(direction, 2.0),), rounds=rounds
            )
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
    elif len(known.mdp.pairs) > SIMPLEX_PAIRS:
        hurried = {"iterative_refinement_enable": False}  # the answer is checked here anyway
        yield lp.answer(
            backend.attempt(lp.dual(), prefer="clarabel", tolerance=1e-9, native=hurried), dual=True
        )
    yield from _by_matrix(known, lp, lp.problem, backend)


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


def _repairs(known: Knowledge, lp: SafetyLP, occupancy: Floats, backend: Backend) -> Iterator[Trial]:
    """Safe policies near a solver's answer: mixtures with a strictly safe one, and then ever finer corrections."""
    report("Checking the policy")
    trial = Trial.of(known, occupancy, dust=1e-9)
    for _ in range(CORRECTIONS):
        if trial.safe:
            break
        yield from filter(None, map(trial.mixed_with, avoiding(known)))
        size = largest(trial.slack[trial.violated])
        step = _solve(known, lp, lp.correction(trial.occupancy, trial.slack, size), backend).occupancy
        if step is None:
            return
        trial = Trial.of(known, trial.occupancy + size * step, dust=1e-15)
    if trial.safe:
        yield trial


def _solve(known: Knowledge, lp: SafetyLP, problem: rpsolvers.Problem, backend: Backend) -> Answer:
    """Solve a variant of the LP by the first route that gives an answer."""
    answers = (answer for answer in _by_matrix(known, lp, problem, backend) if answer.occupancy is not None)
    return next(answers, lp.answer(None))


def _by_matrix(
    known: Knowledge, lp: SafetyLP, problem: rpsolvers.Problem, backend: Backend
) -> Iterator[Answer]:
    small = len(known.mdp.pairs) <= SIMPLEX_PAIRS
    routes = (
        [("highs", "simplex"), ("clarabel", None)] if small else [("clarabel", None), ("highs", "interior")]
    )
    for solver, method in routes:
        if not backend.stopped:
            yield lp.answer(
                backend.for_proofs().attempt(problem, prefer=solver, method=method, tolerance=1e-9)
            )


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
    multipliers = _solve(known, lp, lp.greatest_slack(), backend).multipliers
    if multipliers is not None:
        yield multipliers
