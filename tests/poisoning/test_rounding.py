import numpy as np
import pytest

import rpmodels as rp
from rpmodels.mdp.precision import half_units
from tests.poisoning.cases import bandit, paper_instance
from tests.poisoning.rounding import DAMAGE, tally

TRIALS = 60  # for each of the 18 kinds of damage
COARSE = ("integers", "1 decimals", "2 decimals")


@pytest.mark.parametrize("damage", DAMAGE)
def test_no_guarantee_is_false_and_refusals_are_rare(damage):
    first = TRIALS * DAMAGE.index(damage)
    counts = tally(damage, range(first, first + TRIALS))
    assert counts["false"] == 0
    assert counts["true"] >= (5 if damage in COARSE else 40)
    assert damage in COARSE or counts["refused"] <= 3


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 20, 0], [0.5, 0.5, 0.5]),
        ([0, 100, -2300], [50, 50, 50]),
        ([0.25, -1.5, 3], [0.005] * 3),
        ([12300, 0.456], [50, 0.0005]),
        ([0.1 + 0.2, 1], [0.05, 0.05]),
        (np.float32([0.1, 0.27]), [0.005, 0.005]),
        ([1.234e-8, 5e-8], [5e-12, 5e-12]),
    ],
)
def test_half_units(values, expected):
    assert half_units(values) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("row", "rounded"),
    [
        ([0.9, 0.1], False),
        ([0.9875, 0.0125], False),
        ([0.999, 0.001], False),
        ([1 / 3, 2 / 3], False),
        ([0.333, 0.667], True),
        ([0.3271, 0.6729], True),
        ([0.333333, 0.666666], True),
        (np.float32([1 / 3, 2 / 3]), True),
    ],
)
def test_signs_of_rounded_probabilities(row, rounded):
    mdp = rp.MDP.from_arrays(np.array([[row], [row]]), [[0], [1]], 0.9)
    assert (mdp.probability_noise > 0) == rounded


def test_a_doubtful_target_is_refused_and_exact_ties_prove_no_attack():
    mdp = bandit([1.0, 1.0, 0.0])
    with pytest.raises(rp.InputError, match=r"in doubt.*\(0, 1\).*margin of up to 1 .*--noise 0"):
        rp.defend(mdp, 2)
    defense = rp.defend(mdp, 2, noise=0)
    assert (defense.status, defense.guarantee) == ("optimal", pytest.approx(1))
    assert "no ties" in defense.notes()[0]


def test_a_shortened_epsilon_still_finds_the_tight_pairs():
    mdp, target = paper_instance("gridworld")
    poisoned = rp.attack(mdp, target, epsilon=1 / 3).poisoned
    saved = poisoned.with_rewards(poisoned.rewards)
    for stated in ({"epsilon": 0.3333}, {"epsilon_max": 0.3333}):
        assert rp.defend(saved, 2, **stated).guarantee == pytest.approx(
            rp.defend(poisoned, 2).guarantee, abs=1e-4
        )


def test_only_the_attacks_own_rewards_count_as_exact():
    poisoned = rp.attack(bandit([2.0, 0.0]), [1], epsilon=1).poisoned
    assert rp.defend(poisoned, 2).noise == 0
    assert rp.defend(poisoned.with_rewards(poisoned.rewards.round(9)), 2).noise == pytest.approx(
        0.05, rel=1e-4
    )


@pytest.mark.parametrize(("p", "noise"), [(1, 2e-4), (2, 2e-4), (4, 2e-2), ("convex", 2e-2)])
def test_gaps_that_disagree_show_an_inexact_solver(p, noise):
    observed = bandit([2.0, 1 + 1e-7 / 3, 1 - 2e-7 / 3])
    assert rp.defend(observed, p).noise == pytest.approx(noise, rel=0.01)


def test_rounded_probabilities_are_reported():
    mdp = rp.MDP.from_arrays([[[0.33333, 0.66667], [0.5, 0.5]]] * 2, [[np.pi, 0], [0, np.e]], 0.5)
    assert "probabilities look rounded" in " ".join(rp.defend(mdp, 2).notes())
