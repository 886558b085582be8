from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rpmodels as rp
from tests.oracle import paper
from tests.poisoning.cases import case

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 10**6)


@seeded
@given(seeds)
def test_optimal_values_equal_dense_policy_iteration(seed):
    instance = case(seed)
    _, values = paper.optimal(instance.dense)
    for solver in ("auto", "highs"):
        solved = rp.solve(instance.mdp, solver=solver)
        assert solved.values[: len(values)] == pytest.approx(values, abs=1e-10)
        assert solved.score == pytest.approx((1 - instance.mdp.discount) * instance.dense.initial @ values)


@seeded
@given(seeds)
def test_occupancy_and_score_of_a_random_policy(seed):
    instance = case(seed)
    weights = np.random.default_rng(seed).random(len(instance.dense.owner))
    policy = weights / np.bincount(instance.dense.owner, weights)[instance.dense.owner]
    assert rp.occupancy(instance.mdp, policy) == pytest.approx(
        paper.occupancy(instance.dense, policy), abs=1e-12
    )
    assert rp.score(instance.mdp, policy) == pytest.approx(paper.score(instance.dense, policy), abs=1e-12)


@seeded
@given(seeds)
def test_a_long_horizon_approaches_the_discounted_values(seed):
    mdp = replace(case(seed).mdp, discount=0.5)
    finite = rp.solve(replace(mdp, horizon=45))
    assert finite.values == pytest.approx(rp.solve(mdp).values, abs=1e-10)
    assert rp.evaluate(finite.mdp, finite.policy).values == pytest.approx(finite.values)


@pytest.mark.parametrize("discount", [0.9, 0.9999])
def test_the_iterative_solver_of_large_random_graphs(discount):
    mdp = replace(rp.examples.garnet(800, 2, 4).mdp, discount=discount)
    assert mdp.flow.fills_in and not rp.examples.grid(30).mdp.flow.fills_in
    dense = paper.Dense(mdp.pairs.state, mdp.transitions.toarray(), mdp.rewards, mdp.initial, discount)
    solved = rp.solve(mdp)
    assert solved.values == pytest.approx(paper.optimal(dense)[1], rel=1e-10)
    expected = paper.occupancy(dense, solved.policy.probabilities)
    assert rp.occupancy(mdp, solved.policy) == pytest.approx(expected, abs=1e-13)


def test_uniform_noise_leaves_one_successor_a_pair():
    mdp = rp.examples.gridworld().mdp
    assert mdp.flow.moves.nnz == len(mdp.pairs) < mdp.transitions.nnz
