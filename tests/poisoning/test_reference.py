"""The published and independently computed values of the paper's three environments."""

import math

import pytest

import rpmodels as rp
from tests.poisoning.cases import paper_instance

NAMES = ("chain", "navigation", "gridworld")
OPTIMAL = (0.338000, 0.451824, -0.697914)
TARGET = (-0.423137, -0.259067, -1.748852)
COSTS = {
    1: (1.178017, 1.347899, 35.272749),
    2: (0.900707, 1.101061, 14.798338),
    3: (0.754460, 0.885686, 11.074010),
    math.inf: (0.511137, 0.528138, 5.791316),
}
TIGHT_PAIRS = (1, 3, 9)
FLOOR = (-2.019723, -1.270366, -1.035076)
GUARANTEES = {1: (-0.029927, 0.216147, -0.647396), 2: (0.028124, 0.153528, -0.791145)}
TRUE_SCORE = (0.028124, 0.381821, -0.791145)

each_instance = pytest.mark.parametrize(("which", "name"), list(enumerate(NAMES)))
each_route = pytest.mark.parametrize("solver", ["auto", "highs", "clarabel"])


@each_instance
@each_route
def test_scores(which, name, solver):
    mdp, target = paper_instance(name)
    assert rp.solve(mdp, solver=solver).score == pytest.approx(OPTIMAL[which], abs=1e-6)
    assert rp.score(mdp, target) == pytest.approx(TARGET[which], abs=1e-6)


@each_instance
@each_route
@pytest.mark.parametrize("p", COSTS)
def test_attack_costs(which, name, solver, p):
    attack = rp.attack(*paper_instance(name), p=p, epsilon=0.1, solver=solver)
    assert attack.status == "optimal"
    assert attack.cost == pytest.approx(COSTS[p][which], abs=1e-6)
    assert ("Pyomo" in attack.method) == (solver != "auto" and p != 3)


@each_instance
@each_route
@pytest.mark.parametrize("p", GUARANTEES)
@pytest.mark.parametrize(("noise", "tolerance"), [(0, 1e-5), (None, 1e-4)])
def test_guarantees_from_saved_files(which, name, solver, p, noise, tolerance, tmp_path):
    mdp, target = paper_instance(name)
    rp.write_result(rp.attack(mdp, target, p=2, epsilon=0.1), tmp_path / "poisoned")
    defense = rp.defend(rp.read_mdp(tmp_path / "poisoned"), p, noise=noise, solver=solver)
    assert defense.status == "optimal"
    assert defense.guarantee == pytest.approx(GUARANTEES[p][which], abs=tolerance)
    assert len(defense.tight_pairs) == TIGHT_PAIRS[which]
    assert defense.threat.knowledge.floor.score == pytest.approx(FLOOR[which], abs=1e-6)


@each_instance
def test_run(which, name):
    result = rp.run(*paper_instance(name))
    true = result.scores.set_index("policy")["true_score"]
    assert true.tolist() == pytest.approx([OPTIMAL[which], TARGET[which], TRUE_SCORE[which]], abs=1e-5)
    assert true["defense"] >= result.defense.guarantee
