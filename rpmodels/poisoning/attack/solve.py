"""`attack`: find values by some route, build rewards from them, and prove their cost by duality."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import rpsolvers
from rpmodels.errors import InputError
from rpmodels.mdp.arrays import Floats, Mask, largest
from rpmodels.mdp.model import MDP
from rpmodels.mdp.policy import Policy
from rpmodels.poisoning.attack.barrier import barrier
from rpmodels.poisoning.attack.conflict import conflict
from rpmodels.poisoning.attack.newton import newton
from rpmodels.poisoning.attack.problem import AttackProblem, norm
from rpmodels.poisoning.attack.result import Attack
from rpmodels.poisoning.attack.settle import settled_rewards
from rpmodels.progress import report
from rpmodels.results import Status
from rpmodels.solving import Backend

GAP = 1e-6
"""An attack is optimal when its cost is this close, relatively, to its lower bound."""
LARGEST_REFINED_POWER = 100
"""Above this, most multipliers underflow and plain Newton steps have nothing to work with."""


class Candidate(NamedTuple):
    """Rewards, and a proved bound on the cost of any attack."""

    rewards: Floats
    lower_bound: float
    method: str


def attack(
    mdp: MDP,
    target: Any,
    p: Any = 2,
    epsilon: float = 0.1,
    *,
    margin: str | None = None,
    solver: str = "auto",
    time_limit: float | None = None,
    solver_options: rpsolvers.Options | None = None,
) -> Attack:
    """The rewards nearest to `mdp`'s in ℓp under which `target` beats every other policy by `epsilon`.

    `target` is a deterministic policy, an action number for each state, or "worst". `margin` is "score"
    (the default: in score) or "q" (in the action values of every state). Trusted rewards stay as they are.
    """
    backend = Backend(solver, time_limit, solver_options)
    problem = AttackProblem.of(mdp, target, p, epsilon, margin)
    if problem.shortfall.max() <= min(problem.target.round_off(mdp.rewards) / 4, 1e-9 * problem.epsilon):
        return checked(problem, Candidate(mdp.rewards, 0.0, "the target already leads by ε"), backend)
    blocking = conflict(problem, backend)
    if blocking.any():
        return no_attack(problem, Status.INFEASIBLE, "feasibility LP", backend, blocking)
    best = None
    for candidate in _candidates(problem, backend):
        if forces_target(problem, candidate.rewards):
            result = checked(problem, candidate, backend)
            best = result if best is None or result.status is Status.OPTIMAL else best
        if backend.stopped or (best is not None and best.status is Status.OPTIMAL):
            break
    return best or _last_resort(problem, backend)


def checked(problem: AttackProblem, candidate: Candidate, backend: Backend) -> Attack:
    """The result for rewards that force the target."""
    rewards, target = candidate.rewards, problem.target
    round_off = target.round_off(rewards)
    if (problem.lead <= 4 * target.spread(np.full(len(rewards), round_off)))[~target.mask].any():
        raise InputError(
            f"ε = {problem.epsilon:g} is lost in round-off beside values as large as "
            f"{largest(target.values(rewards)):.3g}. Use a larger ε or a smaller discount."
        )
    cost = norm(rewards - problem.mdp.rewards, problem.p)
    proved = cost - candidate.lower_bound <= GAP * cost + round_off * len(rewards) ** (1 / problem.p)
    poisoned = problem.mdp.with_rewards(rewards, exact=proved, margin=problem.margin)
    status = Status.OPTIMAL if proved else Status.FEASIBLE
    return _result(
        problem, status, cost, min(candidate.lower_bound, cost), poisoned, candidate.method, backend
    )


def no_attack(
    problem: AttackProblem, status: Status, method: str, backend: Backend, blocking: Mask | None = None
) -> Attack:
    """The result when no attack exists, or none was found."""
    bound = math.inf if status is Status.INFEASIBLE else 0.0
    names = () if blocking is None else tuple(problem.mdp.pairs.labels(blocking))
    return _result(problem, status, math.inf, bound, None, method, backend, conflict=names)


def forces_target(problem: AttackProblem, rewards: Floats) -> bool:
    """Whether, by the Bellman equations, every other pair is behind the target by its margin."""
    slack = problem.target.disadvantage(rewards) - (1 - 1e-7) * problem.lead
    return bool(np.isfinite(rewards).all() and slack.min() >= -problem.target.round_off(rewards))


def _result(
    problem: AttackProblem,
    status: Status,
    cost: float,
    bound: float,
    poisoned: MDP | None,
    method: str,
    backend: Backend,
    **more: Any,
) -> Attack:
    mdp = problem.mdp
    target = Policy.choosing(mdp.pairs, problem.target.chosen)
    stated = (problem.p, problem.epsilon, problem.margin)
    return Attack(status, cost, bound, poisoned, mdp, target, *stated, method, backend.elapsed, **more)


def _candidates(problem: AttackProblem, backend: Backend) -> Iterator[Candidate]:
    """The answer of each route in turn, the fastest first."""
    modelled = problem.p in (1, 2, math.inf)
    if backend.automatic or not modelled:
        if problem.p == 2 and not problem.mdp.trusted_pairs.any():
            yield _candidate(problem, *newton(problem, backend), "Newton's method")
        central = barrier(problem, backend)
        if 2 <= problem.p <= LARGEST_REFINED_POWER:
            yield _candidate(problem, *newton(problem, backend, central), "interior-point Newton method")
        yield _candidate(problem, *central, "interior-point Newton method")
    if modelled:
        yield from _from_model(problem, backend)


def _candidate(problem: AttackProblem, values: Floats, multipliers: Floats, method: str) -> Candidate:
    return Candidate(settled_rewards(problem, values, multipliers), problem.lower_bound(multipliers), method)


def _from_model(problem: AttackProblem, backend: Backend) -> Iterator[Candidate]:
    """Solve the Pyomo model, then remove the solver's tolerance from its answer."""
    from rpmodels.control.algebra import values_of
    from rpmodels.poisoning.models.attack import attack_formulation, multipliers_of

    report("Solving the attack's Pyomo model")
    model = attack_formulation(problem)
    solution = backend.solve(model, tolerance=None if problem.p == 2 else 1e-9)
    if solution.x is None:
        return
    values = values_of(model.state_value) * model.unit.value
    multipliers = multipliers_of(model, solution)
    if multipliers is None:  # the solver gives no duals, so the proof comes from elsewhere
        multipliers = barrier(problem, backend)[1]
    if problem.p == 2:
        method = f"Pyomo QP on {solution.solver}, refined by Newton's method"
        yield _candidate(problem, *newton(problem, backend, (values, multipliers)), method)
    else:
        yield _candidate(problem, values, multipliers, f"Pyomo LP on {solution.solver}")


def _last_resort(problem: AttackProblem, backend: Backend) -> Attack:
    """Out of time, lower whatever misses its margin, unless it is trusted."""
    if not backend.stopped:
        nearly = " The trusted rewards may all but rule the target out." * bool(
            problem.mdp.trusted_pairs.any()
        )
        raise rpsolvers.SolverError(
            f"No attack that was found passes the check.{nearly} Try another --solver."
        )
    rewards = problem.poisoned(problem.target.values(problem.mdp.rewards))
    if forces_target(problem, rewards):
        return checked(problem, Candidate(rewards, 0.0, "lowering the other actions"), backend)
    return no_attack(problem, Status.UNKNOWN, "stopped early", backend)
