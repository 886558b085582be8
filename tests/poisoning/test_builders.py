"""Users extend a Pyomo model and get a checked result back."""

import math

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog

import rpmodels as rp
from tests.oracle import paper
from tests.poisoning.cases import paper_instance


@pytest.fixture(scope="module")
def navigation():
    mdp, target = paper_instance("navigation")
    dense = paper.Dense(mdp.pairs.state, mdp.transitions.toarray(), mdp.rewards, mdp.initial, mdp.discount)
    return mdp, target, rp.attack(mdp, target).poisoned, dense


def capped(dense, pair, cap, *inequalities):
    bounds = [(0, cap if j == pair else None) for j in range(len(dense.rewards))]
    return -linprog(
        -dense.rewards, *(inequalities or (None, None)), *paper.flow_equations(dense), bounds=bounds
    ).fun


def test_a_model_solves_on_plain_pyomo(navigation):
    mdp, target, _, _ = navigation
    model = rp.attack_model(mdp, target, p=1)
    pyo.SolverFactory("highs").solve(model)
    assert pyo.value(model.cost) == pytest.approx(1.347899, abs=1e-6)


def test_planning_with_a_cap(navigation):
    mdp, _, _, dense = navigation
    model = rp.planning_model(mdp)
    model.cap = pyo.Constraint(expr=model.occupancy["s5", "a0"] <= 0.1)
    assert rp.solve_model(model).score == pytest.approx(capped(dense, 10, 0.1))
    assert model.occupancy["s5", "a0"].value is None
    model.too_much = pyo.Constraint(expr=model.occupancy["s5", "a0"] >= 0.2)
    with pytest.raises(rp.InputError, match="No policy"):
        rp.solve_model(model)


@pytest.mark.parametrize("p", [1, 2, math.inf])
def test_an_attack_that_may_not_touch_a_reward_equals_one_that_trusts_it(navigation, p):
    mdp, target, _, dense = navigation
    model = rp.attack_model(mdp, target, p)
    assert rp.solve_model(model).cost == pytest.approx(rp.attack(mdp, target, p).cost, rel=1e-6)
    model.hands_off = pyo.Constraint(expr=model.reward["s8", "a0"] == 0)
    attack = rp.solve_model(model)
    expected = paper.attack(dense, np.arange(0, 18, 2), p, 0.1, trusted=np.arange(18) == 16)
    assert (attack.status, attack.cost) == (
        "optimal",
        pytest.approx(np.linalg.norm(expected - mdp.rewards, p)),
    )
    assert not attack.poisoned.exact


@pytest.mark.parametrize("solver", ["highs", "clarabel"])
def test_the_l2_defense_with_a_cap(navigation, solver):
    mdp, _, poisoned, dense = navigation
    model = rp.defense_model(poisoned, 2)
    cap = rp.occupancy(poisoned, rp.defend(poisoned, 2).policy)[9] / 2
    model.cap = pyo.Constraint(expr=model.occupancy["s4", "a1"] <= cap)
    defense = rp.solve_model(model, solver=solver, gap=1e-5)
    rows, _ = paper.tight_rows(dense.paying(poisoned.rewards))
    expected = capped(dense.paying(poisoned.rewards), 9, cap, -rows, np.zeros(len(rows)))
    assert (defense.status, defense.guarantee) == ("optimal", pytest.approx(expected, abs=1e-5))
    assert rp.occupancy(poisoned, defense.policy)[9] <= cap + 1e-6
    assert rp.score(mdp, defense.policy) >= defense.guarantee


def test_the_l1_model_equals_the_automatic_route(navigation):
    poisoned = navigation[2]
    assert rp.solve_model(rp.defense_model(poisoned, 1)).guarantee == pytest.approx(0.216147, abs=1e-6)
    model = rp.u_set_model(poisoned)
    banned = set(rp.defense_model(poisoned, 1).banned_pairs)
    for pair in model.target_pairs:
        model.weight.store_values({other: float(other == pair) for other in model.target_pairs})
        pyo.SolverFactory("highs").solve(model)
        assert (pyo.value(model.lowest) < -1 + 1e-6) == (pair in banned)


def test_a_foreign_model_or_objective_is_refused(navigation):
    with pytest.raises(rp.InputError, match="planning_model"):
        rp.solve_model(pyo.ConcreteModel())
    model = rp.defense_model(navigation[2], 2)
    model.drop.deactivate()
    model.mine = pyo.Objective(expr=model.occupancy["s0", "a0"])
    with pytest.raises(rp.InputError, match="'drop'"):
        rp.solve_model(model)
