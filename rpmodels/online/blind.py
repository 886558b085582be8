"""Defenses of a victim that cannot trust what it sees: cheap bounds, then a search or a MILP."""

from __future__ import annotations

import numpy as np

from rpmodels.mdp.arrays import Floats, Integers, Mask
from rpmodels.online.game import Equilibrium, Game, solve_game, with_truth
from rpmodels.online.incumbent import Incumbent
from rpmodels.online.search import Tree, beam_search, branch_and_bound
from rpmodels.online.sight import Sight

LARGEST_SEARCH = 3_000_000
MOST_CONFLICTS = 20_000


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
    for bound in branch_and_bound(tree):
        incumbent.bound(bound)


def milp(incumbent: Incumbent, informed: Equilibrium, cuts: bool) -> None:
    """Close the gap by the MILP, started from a beam search, and with or without `cuts`.

    The cuts are the restrictions that a limited branch and bound gives up, in at most a third of the time.
    """
    from rpmodels.online.milp import solve_milp
    from rpmodels.online.models.observation import add_conflicts, observation_model

    backend = incumbent.backend
    incumbent.stage = incumbent.method = "observation MILP" + (" with cuts from games" if cuts else "")
    deadline = backend.elapsed + backend.remaining / 3
    tree = Tree(incumbent, informed.values)
    beam_search(tree, min(tree.batch, 256), lambda: backend.elapsed > deadline)
    conflicts = tree.conflicts = []
    searched = [np.inf]
    if cuts:
        searched += branch_and_bound(
            tree, lambda: backend.elapsed > deadline or len(conflicts) > MOST_CONFLICTS
        )
    if not incumbent.done:
        model = observation_model(incumbent.threat)
        add_conflicts(model, conflicts, incumbent.guarantee - incumbent.allowance, float(tree.root.bounds[0]))
        solve_milp(incumbent, model, proving=True)
    if not incumbent.closed and searched[-1] < incumbent.upper_bound:
        incumbent.notes.append("The upper bound is that of the search for cuts, which is below the solver's.")
        incumbent.bound(searched[-1])
