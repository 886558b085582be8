"""Numerical edges give the right answer, on the automatic route and on the Pyomo models."""

import math
from dataclasses import replace

import numpy as np
import pytest

import rpmodels as rp
from tests.oracle import paper
from tests.poisoning.cases import bandit, case, paper_instance

each_route = pytest.mark.parametrize("solver", ["auto", "highs"])
each_p = pytest.mark.parametrize("p", [1, 2])


@each_route
@each_p
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_scaling_the_rewards_scales_the_answers(scale, p, solver):
    mdp, target = paper_instance("gridworld")
    plain = rp.attack(mdp, target, p)
    scaled = rp.attack(mdp.with_rewards(mdp.rewards * scale), target, p, 0.1 * scale, solver=solver)
    assert (scaled.status, scaled.cost) == ("optimal", pytest.approx(plain.cost * scale, rel=1e-7))
    observed = plain.poisoned.with_rewards(plain.poisoned.rewards * scale)
    defense = rp.defend(observed, p, solver=solver)
    assert defense.status == "optimal"
    assert defense.guarantee == pytest.approx(rp.defend(plain.poisoned, p).guarantee * scale, rel=1e-4)


@each_route
@each_p
@pytest.mark.parametrize(("scale", "shift"), [(0, 0), (0, 7), (1e8, 0), (1e-8, 0), (1, 1e6)])
def test_rewards_out_of_proportion_to_epsilon(scale, shift, p, solver):
    given = case(7, "dense")
    mdp = given.mdp.with_rewards(given.mdp.rewards * scale + shift)
    result = rp.run(mdp, given.actions, p, solver=solver)
    assert (result.attack.status, result.defense.status) == ("optimal", "optimal")
    assert (
        paper.score(given.dense.paying(mdp.rewards), result.defense.policy.probabilities)
        >= result.defense.guarantee
    )


@each_route
@each_p
@pytest.mark.parametrize("discount", [0, 0.999999])
@pytest.mark.parametrize("shape", ["dense", "teleport"])
def test_extreme_discounts(shape, discount, p, solver):
    given = case(3, shape)
    dense = replace(given.dense, discount=discount)
    result = rp.run(replace(given.mdp, discount=discount), given.actions, p, margin="q", solver=solver)
    expected = paper.attack(dense, given.target, p, 0.1, "q")
    assert result.attack.cost == pytest.approx(np.linalg.norm(expected - dense.rewards, p), rel=1e-6)
    assert result.defense.status == "optimal"
    assert paper.score(dense, result.defense.policy.probabilities) >= result.defense.guarantee


@pytest.mark.parametrize("p", [1.01, 1.5, 3, 1e4, math.inf])
def test_every_p_is_proved_optimal_with_a_discount_near_1(p):
    mdp, target = rp.examples.garnet(12, 4, 5)
    assert rp.attack(replace(mdp, discount=0.999999), target, p, margin="q").status == "optimal"


@each_route
@each_p
def test_one_action_everywhere(p, solver):
    mdp = rp.MDP.from_arrays([[[0.5, 0.5]], [[1, 0]]], [[1], [2]], 0.9)
    result = rp.run(mdp, "worst", p, solver=solver)
    assert (result.attack.cost, result.defense.status) == (0, "optimal")
    assert result.defense.guarantee == pytest.approx(rp.solve(mdp).score)


@each_route
def test_one_state(solver):
    result = rp.run(bandit([1.0, 0.0, -5.0]), [1], epsilon=1, solver=solver)
    assert result.attack.poisoned.rewards.tolist() == pytest.approx([0, 1, -5])
    assert result.defense.policy.probabilities.tolist() == pytest.approx([0.5, 0.5, 0])
