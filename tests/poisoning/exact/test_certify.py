"""`certify`, and its witnesses."""

import json
import math

import numpy as np
import pytest
from click.testing import CliRunner

import rpmodels as rp
from rpmodels.cli.main import main
from tests.oracle import exact, paper
from tests.poisoning.cases import bandit, paper_instance
from tests.poisoning.exact.common import instances, poisoned_paper


def random_policy(instance, seed):
    weights = np.random.default_rng(seed).random(len(instance.mdp.pairs)) ** 3
    return weights / instance.mdp.pairs.sum(weights)[instance.mdp.pairs.state]


@pytest.mark.parametrize("p", [1, 1.5, 2, 4, "inf", "convex", "1.5:3", "any"])
def test_every_witness_is_confirmed_by_attacking_it(p):
    unsafe = 0
    for seed, instance in enumerate(instances(21)):
        policy = random_policy(instance, seed)
        certificate = rp.certify(instance.mdp, policy, p)
        assert certificate.safe == (certificate.witness is None)
        if not certificate.safe:
            unsafe += 1
            assert certificate.guarantee == -math.inf
            true_score = paper.score(instance.dense.paying(certificate.witness.mdp.rewards), policy)
            assert certificate.witness_score == pytest.approx(true_score)
            assert true_score < certificate.observed_score
            if certificate.witness.p == 1 or certificate.witness.p > 1.05:
                instance.confirm(certificate.witness)
    assert unsafe >= 5


def test_a_convex_witness_names_its_cost_function():
    kinked = 0
    for instance in instances(30):
        if (policy := rp.defend(instance.mdp, 1).policy) is not None:
            witness = rp.certify(instance.mdp, policy, "convex").witness
            if witness is not None:
                kinked += 1
                assert witness.steepness > 1
                assert "h(x) = x + " in witness.summary()["cost_function"]
                instance.confirm(witness)
    assert kinked >= 3


@pytest.mark.parametrize("p", [1, 2, "inf"])
def test_the_witness_of_a_budget_attains_the_guarantee(p):
    for seed, instance in enumerate(instances(14)):
        certificate = rp.certify(instance.mdp, random_policy(instance, seed), p, budget=0.8)
        assert certificate.safe
        attained = certificate.observed_score if certificate.witness is None else certificate.witness_score
        assert certificate.guarantee == pytest.approx(attained, abs=1e-8)
        if certificate.witness is not None:
            assert certificate.witness.cost == pytest.approx(0.8)
            instance.confirm(certificate.witness)


def test_both_routes_decide_random_policies_as_the_enumeration_does():
    answers = set()
    for seed, instance in enumerate(instances(12, lambda each: 2 <= each.rows <= 5)):
        changes = exact.threshold_changes(instance.rays)
        for policy in (random_policy(instance, 10 * seed + draw) for draw in range(4)):
            expected = (changes @ paper.occupancy(instance.dense, policy)).min() >= 0
            answers.add(expected)
            for solver in ("auto", "highs"):
                assert rp.certify(instance.mdp, policy, "convex", solver=solver).safe == expected
    assert len(answers) == 2


@pytest.mark.parametrize("p", [1.5, 3, 50, "inf", "2:9"])
def test_a_tie_is_safe_and_a_hair_beyond_it_is_not(p):
    mdp = bandit([1.0, 0.0], margin="q")
    assert rp.certify(mdp, [0.5, 0.5], p, noise=0).safe is True
    assert rp.certify(mdp, [0.5 + 1e-9, 0.5 - 1e-9], p, noise=0).safe is False


def test_rays_that_vanish_on_the_untrusted_pairs_are_no_attack():
    """Each trusted action sends the one untrusted pair's w a different way, and together they cancel."""
    transitions = np.zeros((3, 3, 3))
    transitions[0, :, 1:] = [[0.5, 0.5], [0.75, 0.25], [0.25, 0.75]]
    transitions[1, :, 1] = transitions[2, :, 2] = 1
    rewards = np.array([[0, -1, -1], [0, -5, -5], [0, -5, -5.0]])
    trusted = np.arange(9) != 3
    mdp = rp.MDP.from_arrays(transitions, rewards, 0.5, trusted=trusted, margin="q")
    assert rp.certify(mdp, [0, 0, 0], "inf", noise=0).safe is False
    everything = rp.MDP.from_arrays(transitions, rewards, 0.5, trusted=np.arange(9) != 4, margin="q")
    assert rp.certify(everything, [0, 1, 0], "inf", noise=0).safe is True


def test_vanishing_mixes_do_not_inflate_the_exposure():
    transitions = np.zeros((3, 3, 3))
    transitions[0, :, 1:] = [[0.5, 0.5], [0.75, 0.25], [0.25, 0.75]]
    transitions[1, :, 1] = transitions[2, :, 2] = 1
    rewards = np.array([[0, -1, -1], [0, -5, -5], [0, -5, -5.0]])
    mdp = rp.MDP.from_arrays(transitions, rewards, 0.5, trusted=~np.isin(np.arange(9), [3, 6]), margin="q")
    for solver in ("auto", "highs"):
        assert rp.certify(mdp, [0, 0, 0], "inf", noise=0, solver=solver).safe is True


@pytest.mark.parametrize("p", [1, 2, 3, "inf", "convex"])
def test_witnesses_keep_to_one_kind_of_margin_under_default_noise(p):
    checked = 0
    for instance in instances(14):
        unstated = instance.mdp.with_rewards(instance.mdp.rewards.round(9), margin=None)
        witness = rp.certify(unstated, instance.case.actions, p).witness
        if witness is not None and witness.steepness == 1:
            checked += 1
            assert witness.mismatch < 1e-6
            attack = rp.attack(witness.mdp, instance.case.actions, witness.p, witness.epsilon)
            assert attack.cost == pytest.approx(witness.cost, rel=1e-5)
    assert checked >= 5


def test_a_witness_says_when_it_rests_on_pairs_that_only_noise_keeps():
    mdp = bandit([1.0, 0.0, -0.05], margin="q")
    witness = rp.certify(mdp, [0.4, 0.6, 0.0], 2, noise=0.1).witness
    assert witness.mismatch == pytest.approx(0.05)
    assert "if the suspect pairs were all tight" in repr(witness)


def test_linf_gets_no_credit_for_a_gain_that_an_attacker_cannot_see():
    def safe(chance):
        transitions = np.array([[[0, 0, 1], [0, chance, 1 - chance]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2])
        rewards, trusted = [[0, -1], [0, -5], [0, -5]], np.arange(6) == 4
        mdp = rp.MDP.from_arrays(transitions, rewards, 0.5, [0.2, 0.8, 0], trusted=trusted, margin="q")
        return rp.certify(mdp, [0, 0, 0], "inf", noise=0).safe

    assert (safe(1e-3), safe(1e-9)) == (True, False)


def test_out_of_time_is_undecided():
    mdp = poisoned_paper("gridworld")
    certificate = rp.certify(mdp, rp.defend(mdp, 3).policy, 3, time_limit=0)
    assert (certificate.safe, certificate.guarantee, certificate.tables()) == (None, -math.inf, {})


@pytest.mark.parametrize("threat", ["1", "2", "3", "convex", "any", "1.5:4", "2 --budget 1"])
def test_the_command_certifies_what_defend_wrote(tmp_path, threat):
    def run(line):
        result = CliRunner().invoke(main, [*line.split(), "--json"])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    rp.write_mdp(poisoned_paper("navigation"), tmp_path / "in", paper_instance("navigation")[1])
    defense = run(f"defend {tmp_path}/in --p {threat} --out {tmp_path}/defense")
    safe = run(f"certify {tmp_path}/in --p {threat} --policy {tmp_path}/defense/policy.csv")
    assert (safe["safe"], safe["guarantee"]) == (True, pytest.approx(defense["guarantee"], abs=1e-9))
    target = run(f"certify {tmp_path}/in --p {threat} --policy {tmp_path}/in/target.csv --out {tmp_path}/no")
    assert (target["guarantee"] is None) == (target["safe"] is False) == ("budget" not in threat)
    true = rp.read_mdp(tmp_path / "in", rewards=tmp_path / "no" / "witness.csv")
    assert rp.score(true, paper_instance("navigation")[1]) == pytest.approx(target["witness_score"])
