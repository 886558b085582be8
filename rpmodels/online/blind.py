"""Defenses of a victim that cannot trust what it sees: cheap bounds, then a search or a MILP."""

from __future__ import annotations

import numpy as np

from rpmodels.mdp.arrays import Floats, Integers, Mask
from rpmodels.mdp.policy import Policy
from rpmodels.online.game import Equilibrium, Game, solve_game, with_truth
from rpmodels.online.incumbent import Incumbent
from rpmodels.online.rankings import more_attackers, rankings_of
from rpmodels.online.response import Stop, best_response
from rpmodels.online.search import Tree, beam_search, branch_and_bound
from rpmodels.online.sight import Sight

LARGEST_SEARCH = 3_000_000


def cheap_bounds(incumbent: Incumbent) -> Equilibrium:
    """Bound from above by a victim that is never lied to, and try the policies of two games.

    In the second, the attacker may force any action wherever it can lie. Without noise, that game's value
    is a lower bound, and its policy reaches it if it can be played.
    """
    threat, backend = incumbent.threat, incumbent.backend
    incumbent.method = "informed and forced games"
    game = Game(with_truth(threat), 1)
    informed = solve_game(game, lambda: backend.stopped)
    incumbent.bound(informed.value, universal=True)
    _offer_greedy(incumbent, game, informed.later)
    if not incumbent.done:
        forced = solve_game(Game(with_truth(threat, _exposed), 1), lambda: backend.stopped)
        _offer_greedy(incumbent, game, forced.later)
    return informed


def _exposed(sight: Sight) -> Mask:
    return sight.exposed


def _offer_greedy(incumbent: Incumbent, game: Game, later: list[Floats]) -> None:
    sights = [incumbent.threat.at(step).sight for step in incumbent.threat.steps]
    incumbent.offer([_greedy(sight, game.intended(step, later[step])) for step, sight in enumerate(sights)])


def _greedy(sight: Sight, values: Floats) -> Integers:
    """At each observation, the usable action that is best on average over the states that emit it."""
    links = sight.links
    honest = slice(links.start[len(sight.state)])
    weighted = sight.probability[links.showing[honest]] * values[links.pair[honest]]
    scores = np.bincount(links.view_pair[honest], weighted, len(sight.view))
    return sight.view.argmax(np.where(sight.usable, scores, -np.inf))


def search(incumbent: Incumbent, informed: Equilibrium) -> None:
    """Close the gap by branch and bound on restricted games."""
    incumbent.stage = incumbent.method = "branch and bound"
    tree = Tree(incumbent, informed.values)
    beam_search(tree, min(tree.batch, 32))
    branch_and_bound(tree)


def big_m_milp(incumbent: Incumbent, informed: Equilibrium) -> None:
    """Close the gap by the one exact MILP."""
    from rpmodels.online.milp import solve_milp
    from rpmodels.online.models.observation import observation_model

    incumbent.stage = incumbent.method = "big-M MILP"
    _find_start(incumbent, informed)
    if not incumbent.done:
        solve_milp(incumbent, observation_model(incumbent.threat), proving=True)


def ranked_milp(incumbent: Incumbent, informed: Equilibrium) -> None:
    """Close the gap by the MILP against attackers with rankings, adding that of each policy it overrates."""
    from rpmodels.online.milp import solve_by_generation
    from rpmodels.online.models.ranked import add_attacker, ranked_model

    threat = incumbent.threat
    incumbent.stage = incumbent.method = "MILP with generated attackers"
    games = _find_start(incumbent, informed).games
    if incumbent.done or incumbent.best is None:
        return
    policy = Policy.choosing(threat.mdp.pairs, informed.chosen if threat.mdp.horizon else informed.chosen[0])
    responses = [best_response(with_truth(threat), policy), incumbent.best.response]
    attackers = [rankings_of(games, response) for response in responses]
    attackers = more_attackers(incumbent, games, attackers, _after_share(incumbent, 0.2))
    model = ranked_model(games, incumbent.guarantee, incumbent.upper_bound)
    for attacker in attackers:
        add_attacker(model, games, attacker)
    solve_by_generation(incumbent, model, lambda found: add_attacker(model, games, rankings_of(games, found)))


def _find_start(incumbent: Incumbent, informed: Equilibrium) -> Tree:
    tree = Tree(incumbent, informed.values)
    beam_search(tree, min(tree.batch, 256), _after_share(incumbent, 0.2))
    return tree


def _after_share(incumbent: Incumbent, share: float) -> Stop:
    """A test of whether this share of the remaining time has passed."""
    backend = incumbent.backend
    deadline = backend.elapsed + share * backend.remaining
    return lambda: backend.elapsed > deadline
