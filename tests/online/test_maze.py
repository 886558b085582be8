import pytest

import rpmodels as rp
from rpmodels.examples.maze import maze
from rpmodels.plots.maze import draw
from tests.benchmarks.online import maze_threat, observation_threat


@pytest.mark.parametrize("seed", range(5))
def test_the_policy_is_optimal_and_one_route_is_safe(seed):
    example = maze(8, 64, "states,observations,actions,rewards", zones=0.5, walls=0.3, seed=seed)
    tables = dict(example.extra)
    policy = dict(tables.pop("policy").to_numpy())
    threat = rp.online.build_threat(example.mdp, **tables)
    assert rp.online.attack(threat, policy).clean_value == rp.solve(example.mdp).value
    assert threat.surfaces == ("states", "observations", "actions", "rewards")
    assert rp.online.defend(threat).guarantee > 0


@pytest.mark.parametrize("options", [{"size": 1}, {"attack": "walls"}, {"zones": 2}, {"size": 10**5}])
def test_bad_options(options):
    with pytest.raises(rp.InputError):
        maze(**options)


def test_the_picture_has_the_three_paths():
    figure = draw(rp.online.defend(maze_threat(10, 30, "actions")))
    assert [axes.get_title().split()[-1] for axes in figure.axes] == ["12", "0", "10"]
    clean, _, defended = (len(axes.collections[1].get_segments()) for axes in figure.axes)
    assert (clean, defended) == (18, 20)


def test_an_attack_on_states_is_drawn_with_its_jumps():
    threat = maze_threat(10, 30, "states")
    figure = draw(rp.online.attack(threat, rp.solve(threat.mdp).policy))
    assert [bool(axes.collections[2].get_segments()) for axes in figure.axes] == [False, True]


def test_only_grids_are_drawn():
    with pytest.raises(rp.InputError, match=r"positions\.csv"):
        draw(rp.online.defend(observation_threat(4, 0)))
