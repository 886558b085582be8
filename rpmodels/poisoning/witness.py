"""Witnesses: true rewards that the attacker would have turned into the observed ones."""

from dataclasses import dataclass

from rpmodels.mdp.arrays import Floats, largest
from rpmodels.mdp.model import MDP
from rpmodels.poisoning.threat import Threat


@dataclass(frozen=True, eq=False)
class Direction:
    """d, such that R̂ + λd is a plausible true reward for every λ ≥ 0."""

    change: Floats
    p: float


@dataclass(frozen=True, eq=False)
class Witness:
    """One plausible true instance."""

    mdp: MDP
    p: float


def witness(threat: Threat, direction: Direction) -> Witness:
    """The true rewards along a direction, at the scale of the observed ones."""
    observed = threat.knowledge.mdp
    change = direction.change * largest(observed.rewards) / largest(direction.change)
    return Witness(observed.with_rewards(observed.rewards + change), direction.p)
