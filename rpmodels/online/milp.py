"""Solve either formulation, and keep only what an attack on its policy confirms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyomo.core as pyo

import rpsolvers
from rpmodels.errors import InputError
from rpmodels.mdp.arrays import Floats, Integers
from rpmodels.online.incumbent import Incumbent
from rpmodels.online.models.commitment import tie_cut
from rpmodels.online.models.common import at_state, choice
from rpmodels.online.response import Response

TOLERANCE = 1e-7
"""The solver's feasibility tolerance, in model units. Its bound is raised by as much."""
OVERVALUED = 1e-5
MOST_CUTS = 100

PROVING = {
    "highs": {
        "mip_heuristic_effort": 0.0,
        "mip_heuristic_run_rins": False,
        "mip_heuristic_run_rens": False,
        "mip_heuristic_run_root_reduced_cost": False,
        "mip_allow_restart": False,
        "mip_allow_cut_separation_at_nodes": False,
        "mip_pscost_minreliable": 2,
    }
}
"""Options for a start that is probably optimal, so that all the effort goes into the bound."""


def solve_milp(incumbent: Incumbent, model: Any, *, proving: bool = False, extended: bool = False) -> None:
    """Offer the model's policies and its bound to `incumbent`, cutting off solutions that profit from ties.

    An `extended` model may constrain values, so its policy counts only if its values are true.
    """
    backend = incumbent.backend
    model.tie_cut = pyo.ConstraintList()
    session = _session(incumbent, model, proving)
    bounding = has_own_objective(model)
    while not backend.stopped and not (bounding and incumbent.closed):
        solution = _solve(incumbent, model, session)
        incumbent.solver = solution.solver
        if solution.status is rpsolvers.Status.INFEASIBLE and extended and incumbent.best is None:
            raise InputError("No policy meets the constraints that were added to the model.")
        cuts = []
        if solution.x is not None:
            candidate = incumbent.assess(_chosen(incumbent, model))
            if model.component("action_reply") is not None:
                cuts = _tie_cuts(model, candidate.chosen, candidate.response.values)
            if not (extended and cuts):
                incumbent.keep(candidate)
        if bounding and not _accept(incumbent, solution.bound, model.unit.value):
            return
        if solution.status is not rpsolvers.Status.OPTIMAL or not cuts:
            break
        for cut in cuts:
            model.tie_cut.add(cut)
    if bounding:
        _explain_gap(incumbent)


def solve_by_generation(incumbent: Incumbent, model: Any, tighten: Callable[[Response], None]) -> None:
    """Ask a relaxation for a policy that beats the incumbent, until there is none.

    `tighten` makes the model exact for the policy found, given the attack on it.
    """
    backend, unit = incumbent.backend, model.unit.value
    session = _session(incumbent, model, proving=True)
    seen = set()
    while not incumbent.done:
        goal = (incumbent.guarantee + incumbent.allowance / 2) / unit
        solution = backend.solve(session, cutoff=goal, stop_at=goal, tolerance=TOLERANCE, gap=0.0)
        incumbent.solver = solution.solver
        if not _accept(incumbent, solution.bound, unit) or solution.x is None:
            break
        candidate = incumbent.assess(_chosen(incumbent, model))
        if candidate.chosen.tobytes() in seen:
            break
        seen.add(candidate.chosen.tobytes())
        incumbent.keep(candidate)
        tighten(candidate.response)
    _explain_gap(incumbent)


def _explain_gap(incumbent: Incumbent) -> None:
    if not incumbent.done:
        incumbent.notes.append(f"{incumbent.solver} stopped, or its accuracy ran out, before the gap closed.")


def _session(incumbent: Incumbent, model: Any, proving: bool) -> rpsolvers.Session:
    backend = incumbent.backend
    session = backend.session(model)
    if proving:
        native = PROVING.get("highs" if backend.automatic else backend.solver.lower(), {})
        session.options = rpsolvers.Options(native=native).updated(session.options)
    return session


def has_own_objective(model: Any) -> bool:
    """Whether the model still maximises the guarantee, so that its bound is one on the guarantee."""
    objective = model.component("guarantee")
    return bool(
        objective is not None
        and objective.active
        and objective.sense == pyo.maximize
        and str(objective.expr) == model.origin.objective
    )


def _solve(incumbent: Incumbent, model: Any, session: rpsolvers.Session) -> rpsolvers.Solution:
    backend, started = incumbent.backend, incumbent.best is not None
    if started:
        for variable in model.component_data_objects(pyo.Var):
            if not variable.fixed:
                variable.set_value(None)
        taken = {id(choice(model, step, pair)) for step, own in enumerate(incumbent.chosen) for pair in own}
        for variable in model.choose.values():
            if not variable.fixed:
                variable.set_value(int(id(variable) in taken))
    least = incumbent.gap * incumbent.least_reward / model.unit.value
    return backend.solve(
        session, start=started, gap=incumbent.gap / 2, absolute_gap=least / 2, tolerance=TOLERANCE
    )


def _accept(incumbent: Incumbent, bound: float, unit: float) -> bool:
    """Take the solver's bound, unless a policy is known that beats it."""
    if bound < incumbent.guarantee / unit - OVERVALUED:
        incumbent.notes.append(f"The bound of {incumbent.solver} is not used: a known policy beats it.")
        return False
    incumbent.bound((bound + TOLERANCE) * unit)
    return True


def _chosen(incumbent: Incumbent, model: Any) -> Integers:
    threat = incumbent.threat
    levels = np.full((len(threat.steps), len(threat.view)), -1.0)
    for step in threat.steps:
        for pair in np.flatnonzero(threat.at(step).sight.usable):
            levels[step, pair] = choice(model, step, pair).value
    return np.array([threat.view.argmax(own) for own in levels])


def _tie_cuts(model: Any, chosen: Integers, values: list[Floats]) -> list[Any]:
    """Cuts for the states that the solution values above the truth, the latest first."""
    threat, unit = model.origin.threat, model.unit.value
    overvalued = [
        (step, state)
        for step in reversed(threat.steps)
        for state in np.flatnonzero(threat.reachable[step]).tolist()
        if pyo.value(at_state(threat, model.value, step, state)) > values[step][state] / unit + OVERVALUED
    ]
    return [tie_cut(model, chosen, *at, float(values[at[0]][at[1]])) for at in overvalued[:MOST_CUTS]]
