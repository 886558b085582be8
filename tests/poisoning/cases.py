"""Seeded random instances, each as the oracle's dense arrays and as the product's MDP."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import rpmodels as rp
from rpmodels.mdp.pairs import Pairs
from tests.oracle.paper import Dense

DATA = Path(__file__).parents[2] / "data"
SHAPES = ("dense", "ragged", "sparse", "terminal", "single start", "action-independent", "teleport")


@dataclass(frozen=True)
class Case:
    dense: Dense
    mdp: rp.MDP
    target: np.ndarray  # pairs
    margin: str

    @property
    def actions(self):
        return self.mdp.pairs.action[self.target]

    def attack(self, p, epsilon=0.1, **how):
        return rp.attack(self.mdp, self.actions, p, epsilon, margin=self.margin, **how)


def case(seed, shape=None, trusted=0.0):
    random = np.random.default_rng(seed)
    shape = shape or SHAPES[seed % len(SHAPES)]
    size = int(random.integers(2, 8))
    ragged = shape in ("ragged", "terminal", "single start")
    counts = random.integers(1, 5, size) if ragged else np.full(size, random.integers(2, 5))
    counts[0] = max(counts[0], 2)
    owner = np.repeat(np.arange(size), counts)
    width = size + (shape == "terminal")
    rows = random.dirichlet(np.ones(width), len(owner))
    if shape in ("sparse", "single start", "teleport", "terminal"):
        rows *= rows >= np.sort(rows, axis=1)[:, [-1 - seed % 2]]
        rows /= rows.sum(axis=1, keepdims=True)
    if shape == "action-independent":
        rows = rows[:size][owner]
    initial = (
        np.eye(size)[0] if shape in ("single start", "teleport") else random.dirichlet(np.full(size, 5.0))
    )
    rewards, discount = random.normal(size=len(owner)), float(random.choice([0.5, 0.9, 0.95]))
    teleport = 0.2 * (shape == "teleport")
    start = np.append(0, np.cumsum(counts))
    pairs = Pairs([f"s{s}" for s in range(size)], list("abcd"), start, np.arange(len(owner)) - start[owner])
    mdp = rp.MDP.from_pairs(
        pairs,
        rows,
        rewards,
        discount,
        np.append(initial, np.zeros(width - size)),
        terminals=("end",) * (width - size),
        teleport=teleport,
        trusted=random.random(len(owner)) < trusted if trusted else None,
    )
    dense = Dense(owner, (1 - teleport) * rows[:, :size] + teleport / size, rewards, initial, discount)
    margin = "q" if shape == "single start" or seed % 3 == 0 else "score"
    return Case(dense, mdp, start[:-1] + random.integers(counts), margin)


def paper_instance(name):
    mdp = rp.read_mdp(DATA / name)
    return mdp, rp.read_policy(DATA / name / "target.csv", mdp)


def bandit(rewards, **fields):
    """One state, with an action for each reward."""
    return rp.MDP.from_arrays(np.ones((1, len(rewards), 1)), [rewards], 0.9, **fields)
