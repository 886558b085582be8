"""Bounds on values that hold under every deterministic policy. The big-M constants come from them."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from rpmodels.mdp.arrays import EPSILON, Floats, largest
from rpmodels.online.game import Game, solve_game, with_truth
from rpmodels.online.menus import Menus, spread
from rpmodels.online.restricted import RestrictedGames
from rpmodels.online.threat import Threat

MOST_PROBING = 2e7


class Bracket(NamedTuple):
    low: Floats
    high: Floats


class SightBrackets(NamedTuple):
    """One step of the observation model."""

    states: Bracket
    intended: Bracket
    draws: Floats
    """The most that each draw is worth."""
    risks: Floats
    """The most that each risk's draw is worth, if the victim takes the risk's action at its lie."""


def sight_brackets(games: RestrictedGames) -> list[SightBrackets]:
    """From below, the attacker picks every action. From above, the victim plays a restricted game."""
    threat = games.threat
    worst_game = Game(with_truth(threat, lambda sight: np.ones_like(sight.exposed)), 1)
    worst, informed = solve_game(worst_game), solve_game(Game(with_truth(threat), 1))
    usable = games.usable[..., None]
    values = games.values(usable, informed.values[:, None], 200)
    brackets = []
    for number, (step, high) in enumerate(zip(games.steps, games.backups(usable, values), strict=True)):
        later = worst.later[number]
        intended = step.rules.actions.least(threat.returns(number, step.rules.delivered, later))
        states = Bracket(worst_game.backup(number, later)[1], high.states[:, 0])
        risks = np.minimum(high.draws[step.risk_draw, 0], high.intended[step.risk_pair, 0])
        if threat.mdp.horizon is None and games.size * len(threat.view) <= MOST_PROBING:
            risks = np.minimum(risks, _probed(games, values))
        brackets.append(
            SightBrackets(states, Bracket(intended, high.intended[:, 0]), high.draws[:, 0], risks)
        )
    return brackets


def _probed(games: RestrictedGames, values: Floats) -> Floats:
    """With a discount, a commitment also lowers the values that follow it. Solve that game for each one."""
    view, step = games.threat.view, games.steps[0]
    pair = np.flatnonzero(games.usable[0])
    allowed = np.repeat(games.usable[..., None], len(view), axis=-1)
    owner, rival = spread(view.start[view.state[pair]], view.counts[view.state[pair]])
    allowed[0, rival, pair[owner]] = rival == pair[owner]
    values = games.values(allowed, np.repeat(values, len(view), axis=-1), 50)
    return games.backups(allowed, values)[0].draws[step.risk_draw, step.risk_view_pair]


class Stages(NamedTuple):
    """One player's values within a step, from its end to its start."""

    executed: Bracket
    intended: Bracket
    placed: Bracket
    states: Bracket


class CommitmentBrackets(NamedTuple):
    """One step of the commitment model."""

    attacker: Stages
    victim: Stages
    grain: float
    """All the attacker's values at this step are multiples of this. It is 0 if there is no such number."""


def commitment_brackets(threat: Threat) -> list[CommitmentBrackets]:
    """Interval arithmetic through the backups, where the victim may take any action."""
    zeros = np.zeros(len(threat.mdp.states))
    attacker = victim = Bracket(zeros, zeros)
    brackets = []
    for step, grain in zip(reversed(threat.steps), _grains(threat), strict=True):
        rules = threat.at(step)
        executed = [
            Bracket(*(threat.returns(step, earned, side) for side in later))
            for earned, later in [(rules.gains, attacker), (rules.delivered, victim)]
        ]
        intended = _chosen(rules.actions.expanded, *executed)
        placed = [_any_action(threat, bracket) for bracket in intended]
        attacker, victim = states = _chosen(rules.states.expanded, *placed)
        stages = (Stages(*own) for own in zip(executed, intended, placed, states, strict=True))
        brackets.append(CommitmentBrackets(next(stages), next(stages), grain))
    return brackets[::-1]


def _any_action(threat: Threat, intended: Bracket) -> Bracket:
    low = threat.actions_of.reduce(np.minimum, intended.low)
    high = threat.actions_of.reduce(np.maximum, intended.high)
    return Bracket(threat.with_terminals(low), threat.with_terminals(high))


def _chosen(menus: Menus, attacker: Bracket, victim: Bracket) -> tuple[Bracket, Bracket]:
    """Both players' values after the attacker's choice.

    The victim gets at most its best move among those that may be optimal for the attacker, and no more
    than any move that is sure to be.
    """
    best = Bracket(menus.reduce(np.maximum, attacker.low), menus.reduce(np.maximum, attacker.high))
    possible = attacker.high[menus.items] >= best.low[menus.row] - 1e-9 * largest(attacker)
    sure = attacker.low[menus.items] >= best.high[menus.row]
    offered, first = victim.high[menus.items], menus.start[:-1]
    high = np.minimum(
        np.maximum.reduceat(np.where(possible, offered, -np.inf), first),
        np.minimum.reduceat(np.where(sure, offered, np.inf), first),
    )
    return best, Bracket(
        np.minimum.reduceat(np.where(possible, victim.low[menus.items], np.inf), first), high
    )


def _grains(threat: Threat) -> list[float]:
    """The `grain` of each step, last step first. Whole rewards and probabilities such as 0.25 give one."""
    mdp = threat.mdp
    sizes = np.abs(np.concatenate([rules.gains for rules in threat.rules]))
    unit = float(sizes[sizes > 0].min(initial=np.inf))
    grains: list[float] = []
    grain = Fraction(0)
    for step in reversed(threat.steps):
        chances = (1 - mdp.teleport) * mdp.stage(step).transitions.data
        odds = _divisor(mdp.discount * np.append(chances, mdp.teleport / len(mdp.states)))
        own = _divisor(threat.at(step).gains / unit)
        if own is None or (grain and odds is None):
            break
        grain = _common(own, grain * (odds or 0))
        grains.append(float(grain) * unit if grain else 0.0)
    return grains + [0.0] * (len(threat.steps) - len(grains))


def _divisor(values: Floats) -> Fraction | None:
    """The greatest common divisor of numbers that are simple fractions up to round-off."""
    fractions = []
    for value in np.unique(np.abs(values)).tolist():
        fractions.append(Fraction(value).limit_denominator(10_000))
        if abs(fractions[-1] - value) > 8 * EPSILON * value:
            return None
    return reduce(_common, fractions, Fraction(0))


def _common(first: Fraction, second: Fraction) -> Fraction:
    numerator = math.gcd(first.numerator * second.denominator, second.numerator * first.denominator)
    return Fraction(numerator, first.denominator * second.denominator)
