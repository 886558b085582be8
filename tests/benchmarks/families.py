"""Instance families by number of states, each as (MDP, target)."""

import math

import numpy as np
from scipy import sparse

import rpmodels as rp

SEED = 2027


def slippery_grid(states):
    """A grid whose noise is local, so that it cannot be split off as `teleport` is."""
    mdp, target = rp.examples.grid(math.isqrt(states), noise=0, seed=SEED)
    sideways = sparse.kron(sparse.eye_array(len(mdp.states)), np.full((4, 4), 0.25)) @ mdp.transitions
    return rp.MDP.from_pairs(mdp.pairs, 0.8 * mdp.transitions + 0.2 * sideways, mdp.rewards, 0.95), target


FAMILIES = {
    "chain": lambda states: rp.examples.chain(states),
    "noisy grid": lambda states: rp.examples.grid(math.isqrt(states), seed=SEED),
    "slippery grid": slippery_grid,
    "random graph": lambda states: rp.examples.garnet(states, 4, 5, seed=SEED),
    "dense": lambda states: rp.examples.garnet(states, 3, states, seed=SEED),
    "inventory": lambda states: rp.examples.inventory(states - 1),
    "queue": lambda states: rp.examples.queue(states - 1),
}
