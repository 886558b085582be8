"""Attackers that follow a fixed ranking, against which the victim faces an ordinary MDP.

Such an attacker has fixed replacements for states and actions, and a fixed order on each state's actions.
It shows the observation at which the victim takes the lowest action. It is one attack among many, so its
outcome bounds the guarantee of every policy from above. If the order is that of a policy's own values
under attack, the bound is exact for that policy.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rpmodels.mdp.arrays import Floats, Integers
from rpmodels.online.incumbent import Incumbent
from rpmodels.online.menus import Menus, spread
from rpmodels.online.response import Response, Stop
from rpmodels.online.restricted import RestrictedGames

MOST_VISIT_ENTRIES = 1_000_000
POPULATION, PATIENCE = 96, 4


class Ranking(NamedTuple):
    """One step of such an attacker."""

    state: Integers
    executed: Integers
    rank: Integers
    """Each pair's place among those of its state, from 0 for the victim's worst."""


def rankings_of(games: RestrictedGames, response: Response) -> list[Ranking]:
    """The attacker that makes the moves of `response`, and ranks actions by its values."""
    threat, pairs = games.threat, games.mdp.pairs
    later = [*response.values[1:], np.zeros(len(games.mdp.states))] if games.mdp.horizon else response.values
    rankings = []
    for step, moves in enumerate(response.moves):
        intended = threat.returns(step, threat.at(step).delivered, later[step])[moves.executed]
        rank = np.argsort(np.lexsort((intended, pairs.state))) - pairs.start[pairs.state]
        rankings.append(Ranking(moves.state, moves.executed, rank))
    return rankings


def most_visits(games: RestrictedGames, attacker: list[Ranking]) -> list[Floats]:
    """For each step, a bound on the discounted visits to each state once the attacker has moved."""
    mdp, count = games.mdp, len(games.mdp.states)
    if mdp.horizon is None:
        return [_most_discounted_visits(games, attacker[0])]
    arriving, bounds = mdp.initial, []
    for number, (step, ranking) in enumerate(zip(games.steps, attacker, strict=True)):
        bounds.append(np.minimum(np.bincount(ranking.state, arriving, count), mdp.discount**number))
        leaving = np.zeros(len(mdp.pairs))
        leaving[ranking.executed] = bounds[-1][mdp.pairs.state]
        arriving = step.moves.T @ leaving + mdp.discount ** (number + 1) * mdp.teleport / count
    return bounds


def _most_discounted_visits(games: RestrictedGames, ranking: Ranking) -> Floats:
    """For each state, value iteration from above on the reward of being there."""
    mdp, step, count = games.mdp, games.steps[0], len(games.mdp.states)
    if count * len(mdp.pairs) > MOST_VISIT_ENTRIES:
        return np.full(count, 1 / (1 - mdp.discount))
    visits = np.full((count, count), 1 / (1 - mdp.discount))
    for _ in range(200):
        placed = np.eye(count)
        onward = games.threat.actions_of.reduce(np.maximum, step.expected(visits)[ranking.executed])
        placed[: len(onward)] += onward
        placed[len(onward) :] = 0.0
        visits = placed[ranking.state]
    return mdp.initial @ visits


class Outcomes:
    """The values of many deterministic policies against one such attacker, in columns."""

    def __init__(self, games: RestrictedGames, attacker: list[Ranking]) -> None:
        self.games, self.attacker = games, attacker
        self._slots = []
        for step in games.steps:
            counts = games.mdp.pairs.counts[step.sight.state]
            draw, pair = spread(games.mdp.pairs.start[step.sight.state], counts)
            self._slots.append((draw, pair, Menus.ranges(np.concatenate([[0], np.cumsum(counts)]))))

    def values(self, chosen: Integers, start: Floats, sweeps: int) -> Floats:
        """The states' values at step 0, where the victim may also take any action below the one forced.

        `chosen` is (steps, observations, columns). With a discount, the values are estimates from `start`.
        """
        mdp = self.games.mdp
        values = np.zeros_like(start) if mdp.horizon else start
        for number in reversed(self.games.threat.steps):
            step, ranking, (draw, pair, slots) = (
                self.games.steps[number],
                self.attacker[number],
                self._slots[number],
            )
            sight, view = step.sight, step.sight.view
            link = (chosen[number] - view.start[:-1, None])[sight.shown_as] + sight.links.start[:-1, None]
            forced = sight.lies.reduce(np.minimum, ranking.rank[sight.links.pair][link])
            executed = ranking.executed[pair]
            earned = np.where(
                ranking.rank[pair, None] <= forced[draw], step.rules.delivered[executed, None], -np.inf
            )
            for _ in range(1 if mdp.horizon else sweeps):
                draws = slots.reduce(np.maximum, earned + step.expected(values)[executed])
                before, values = values, (step.mixing @ draws)[ranking.state]
        if mdp.horizon is None and not mdp.terminals:
            values += np.mean(values - before, axis=0) * mdp.discount / (1 - mdp.discount)
        return values


def more_attackers(
    incumbent: Incumbent, games: RestrictedGames, attackers: list[list[Ranking]], stop: Stop
) -> list[list[Ranking]]:
    """Anneal for policies that seem to beat the incumbent against all known attackers, and add their own.

    This only saves rounds of the MILP, which would find those policies too.
    """
    random, view, initial = np.random.default_rng(0), games.threat.view, games.mdp.initial
    known = [Outcomes(games, attacker) for attacker in attackers]
    step, pair = np.nonzero(games.usable & games.threat.relevant[:, view.state])
    columns = np.arange(POPULATION)
    chosen = np.repeat(incumbent.chosen[..., None], POPULATION, axis=-1)
    assert incumbent.best is not None
    start = np.repeat(incumbent.best.response.values[0][:, None], POPULATION, axis=-1)
    values = np.stack([start] * len(known))
    heat = (incumbent.upper_bound - incumbent.guarantee) * np.geomspace(0.003, 0.05, POPULATION)
    waited = 0
    while waited < PATIENCE * len(pair) and not stop():
        waited += 1
        trial, change = chosen.copy(), random.integers(len(pair), size=POPULATION)
        trial[step[change], view.state[pair[change]], columns] = pair[change]
        tried = np.stack([own.values(trial, start, 8) for own, start in zip(known, values, strict=True)])
        bounds = (initial @ tried).min(axis=0)
        accepted = bounds > (initial @ values).min(axis=0) - heat * random.exponential(size=POPULATION)
        chosen, values = np.where(accepted, trial, chosen), np.where(accepted, tried, values)
        best = [np.where((trial == incumbent.chosen[..., None]).all(axis=(0, 1)), -np.inf, bounds).argmax()]
        goal = incumbent.guarantee + incumbent.allowance
        if bounds[best] > goal and all(
            initial @ own.values(trial[..., best], start[:, best], 60) > goal
            for own, start in zip(known, tried, strict=True)
        ):
            candidate = incumbent.assess(trial[..., best[0]])
            incumbent.keep(candidate)
            known.append(Outcomes(games, rankings_of(games, candidate.response)))
            values, waited = np.concatenate([values, known[-1].values(chosen, values[0], 30)[None]]), 0
            if len(known) >= MOST_ATTACKERS:
                break
    return [own.attacker for own in known]


MOST_ATTACKERS = 12
