"""On the paper's instances, every solver gives the same attacks and defenses."""

import math
import os
from functools import cache
from pathlib import Path

import pytest
from pytest import approx

import rpmodels as rp
import rpsolvers
from tests.solvers.cases import on

DATA = Path(__file__).parents[1] / "data"
INSTANCES = pytest.mark.parametrize("name", ["chain", "navigation", "gridworld"])
ATTACKER = {"1": 1, "2": 2, "inf": "inf", "convex": 2, "1.5": 1.5, "3": 3, "any": 2, "1,2": 2}


@cache
def attack(name, p, margin="score", solver="auto"):
    mdp = rp.read_mdp(DATA / name)
    return rp.attack(mdp, rp.read_target(DATA / name, mdp), p, 0.1, margin=margin, solver=solver)


@cache
def defense(name, costs, solver="auto", budget=None):
    poisoned = attack(name, ATTACKER[costs]).poisoned
    return rp.defend(poisoned, costs, epsilon=0.1, budget=budget, solver=solver)


def require_agreement(found, reference):
    assert found.status == reference.status and found.status in ("optimal", "no_guarantee")
    if math.isfinite(reference.guarantee):
        assert found.guarantee <= reference.upper_bound + 1e-5
        assert reference.guarantee <= found.upper_bound + 1e-5


@on("QP")
@INSTANCES
def test_attacks(solver, name):
    for p in (1, 2, "inf"):
        for margin in ("score", "q"):
            with rpsolvers.recording() as solves:
                found = attack(name, p, margin, solver)
            cost = attack(name, p, margin).cost
            assert (found.status, found.cost) == ("optimal", approx(cost, abs=1e-5))
            # The result is refined after the solve, so the solver's own answer is compared as well.
            (solve,) = solves
            own = solve.model.unit.value * solve.solution.objective ** (0.5 if p == 2 else 1)
            assert (solve.solution.solver, own) == (solver, approx(cost, abs=1e-5))


@on("LP")
@INSTANCES
@pytest.mark.parametrize("costs", ["1", "2"])
def test_polynomial_defenses(solver, name, costs):
    found, reference = defense(name, costs, solver), defense(name, costs)
    assert (found.status, found.guarantee) == ("optimal", approx(reference.guarantee, abs=1e-5))


@on("MILP")
@INSTANCES
@pytest.mark.parametrize("costs", ["inf", "convex", "1.5", "3", "any", "1,2"])
def test_exact_defenses(solver, name, costs):
    if (name, costs) == ("gridworld", "1.5") and not os.environ.get("RPMODELS_SLOW_TESTS"):
        pytest.skip("a minute for all solvers; set RPMODELS_SLOW_TESTS=1")
    try:
        found = defense(name, costs, solver)
    except rpsolvers.LicenceError:
        if (name, costs) != ("gridworld", "1.5"):
            raise
        pytest.skip("its master outgrows the free licence")
    require_agreement(found, defense(name, costs))


@on("MILP")
@INSTANCES
@pytest.mark.parametrize("costs", ["1", "2", "inf"])
def test_defenses_with_a_budget(solver, name, costs):
    budget = attack(name, ATTACKER[costs]).cost
    require_agreement(defense(name, costs, solver, budget), defense(name, costs, "auto", budget))


@on("MILP")
def test_online_defense(solver):
    maze = rp.examples.maze(size=3, horizon=5, attack="observations", slip=0.1, seed=1)
    threat = rp.online.build_threat(maze.mdp, allowed_observations=maze.extra["allowed_observations"])
    model, reference = rp.online.observation_model(threat), rp.online.defend(threat)
    solution = rpsolvers.solve(model, solver)
    assert model.unit.value * solution.objective == approx(reference.guarantee, abs=1e-5)
    require_agreement(rp.online.defend(threat, method="milp", solver=solver), reference)
