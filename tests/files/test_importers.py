"""Imported models have the values that their own libraries compute."""

import io
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rpmodels as rp
from rpmodels.mdp.evaluation import plan
from tests.files.samples import FILES, MEANING, meaning


@pytest.fixture
def frames():
    return [pd.read_csv(io.StringIO(FILES[name])) for name in ("transitions", "rewards", "initial")]


def test_frames_mean_what_files_do_and_are_not_changed(frames):
    frames[0] = frames[0].astype({"action": "category"}).rename(columns={"next_state": "to"})
    frames[1] = frames[1].set_index(["state", "action"])
    copies = [frame.copy(deep=True) for frame in frames]
    mdp = rp.from_frames(*frames, discount=0.9, columns={"next_state": "to"})
    assert (meaning(mdp), mdp.initial.tolist()) == (MEANING, [0.25, 0.75])
    assert all(frame.equals(copy) for frame, copy in zip(frames, copies, strict=True))
    frames[0].loc[0, "probability"] = 0.0
    assert meaning(mdp) == MEANING


def test_whole_numbers_are_the_same_label_in_any_dtype():
    frame = pd.DataFrame(
        {"state": [0, 1], "action": "a", "next_state": [1.0, 0.0], "probability": 1, "cost": 2}
    )
    mdp = rp.from_frames(frame, discount=0.5)
    assert meaning(mdp) == {("0", "a"): (-2, {"1": 1}), ("1", "a"): (-2, {"0": 1})}


@pytest.mark.parametrize("column", ["next_state", "probability"])
def test_a_missing_value_names_its_row(frames, column):
    frames[0].loc[3, column] = None
    with pytest.raises(rp.InputError, match=f"The transitions frame, row 3: the {column} is empty"):
        rp.from_frames(*frames, discount=0.9)


@pytest.mark.parametrize("rewards_by", ["state", "pair", "transition"])
@pytest.mark.parametrize("form", ["array", "sparse"])
def test_mdptoolbox(form, rewards_by):
    toolbox = pytest.importorskip("mdptoolbox.mdp")
    random = np.random.default_rng(0)
    moves = random.dirichlet(np.ones(4), (4, 4))  # as many actions as states, so that a swap would show
    rewards = random.normal(size={"state": 4, "pair": (4, 4), "transition": (4, 4, 4)}[rewards_by])
    theirs = toolbox.PolicyIteration(moves, np.tile(rewards, (4, 1)).T if rewards.ndim == 1 else rewards, 0.9)
    theirs.run()
    if form == "sparse":
        moves = [sparse.csr_matrix(matrix) for matrix in moves]
        rewards = [sparse.csr_matrix(matrix) for matrix in rewards] if rewards.ndim == 3 else rewards
    assert plan(rp.from_mdptoolbox(moves, rewards, 0.9)).values == pytest.approx(theirs.V)
    assert plan(rp.from_mdptoolbox(theirs.P, theirs.R, 0.9)).values == pytest.approx(theirs.V)


@pytest.mark.parametrize("form", ["product", "pairs", "sparse pairs"])
def test_quantecon(form):
    markov = pytest.importorskip("quantecon.markov")
    random = np.random.default_rng(0)
    moves, rewards = random.dirichlet(np.ones(5), (5, 3)), random.normal(size=(5, 3))
    rewards[[0, 0, 3], [0, 2, 1]] = -np.inf
    theirs = product = markov.DiscreteDP(rewards, moves, 0.9)
    if form != "product":
        state, action = np.nonzero(np.isfinite(rewards))
        rows = sparse.csr_matrix(moves[state, action]) if form == "sparse pairs" else moves[state, action]
        theirs = markov.DiscreteDP(rewards[state, action], rows, 0.9, state, action)
    mdp = rp.from_quantecon(theirs)
    assert plan(mdp).values == pytest.approx(product.solve("policy_iteration").v)
    assert mdp.pairs.counts.tolist() == [1, 3, 3, 2, 3]


def test_sparse_input_stays_sparse_and_unchanged():
    count = 5000
    stay = sparse.eye_array(count, format="csr") * (1 - 1e-7)
    numbers = np.arange(count)
    model = SimpleNamespace(R=np.ones(count), Q=stay, beta=0.5, s_indices=numbers, a_indices=0 * numbers)
    tracemalloc.start()
    try:
        imported = [rp.from_mdptoolbox([stay], [stay], 0.5), rp.from_quantecon(model)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < count**2
    assert all((mdp.transitions.data == 1).all() for mdp in imported)
    assert (stay.data == 1 - 1e-7).all() and stay.data.flags.writeable


def episode_values(table, discount):
    """Value iteration in which nothing follows a terminated transition."""
    rows = [(s, a, *outcome) for s in table for a in table[s] for outcome in table[s][a]]
    state, action, chance, successor, reward, ended = map(np.array, zip(*rows, strict=True))
    values = np.zeros(len(table))
    for _ in range(300):
        returns = np.zeros((len(table), action.max() + 1))
        np.add.at(returns, (state, action), chance * (reward + discount * values[successor] * ~ended))
        values = returns.max(axis=1)
    return values


@pytest.mark.parametrize("name", ["FrozenLakeEnv", "CliffWalkingEnv", "TaxiEnv"])
def test_gymnasium_episodes_end_where_they_are_flagged(name):
    toys = pytest.importorskip("gymnasium.envs.toy_text")
    wrappers = pytest.importorskip("gymnasium.wrappers")
    environment = getattr(toys, name)()
    expected = episode_values(environment.P, 0.9)
    mdp = rp.from_gymnasium(wrappers.TimeLimit(environment, 10), 0.9)
    best, acting = plan(mdp), [int(state) for state in mdp.pairs.states]
    assert best.value == pytest.approx(environment.initial_state_distrib @ expected)
    assert best.values[: len(acting)] == pytest.approx(expected[acting])


def test_a_state_that_ends_some_episodes_goes_on_in_others():
    table = {0: {0: [(0.5, 1, 1.0, True), (0.5, 1, 1.0, False)]}, 1: {0: [(1.0, 0, 2.0, False)]}}
    mdp = rp.from_gymnasium(table, 0.5)
    assert meaning(mdp) == {("0", "0"): (1, {"1": 0.5, "end": 0.5}), ("1", "0"): (2, {"0": 1})}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rp.from_frames([1]), "must be a DataFrame"),
        (lambda: rp.from_mdptoolbox(np.ones((3, 2, 3)) / 3, np.ones((3, 2)), 0.5), "use MDP.from_arrays"),
        (lambda: rp.from_mdptoolbox(np.ones((2, 3, 3)) / 3, np.ones((2, 3)), 0.5), r"not \(2, 3\)"),
        (lambda: rp.from_mdptoolbox([[[1]]], [[[np.nan]]], 0.5), r"\(0, 0\) is not finite"),
        (lambda: rp.from_quantecon({}), "takes a DiscreteDP"),
        (lambda: rp.from_gymnasium(object(), 0.5), "has no table P"),
        (lambda: rp.from_gymnasium({0: {0: [(1.0, 0)]}}, 0.5), "must be a list of"),
        (lambda: rp.from_gymnasium({0: {0: [(1.0, 7, 0, False)]}}, 0.5), "goes on in state 7"),
    ],
)
def test_other_objects_are_refused(call, message):
    with pytest.raises(rp.InputError, match=message):
        call()
