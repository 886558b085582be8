"""Drive one adapter: condition the problem, hand over what changed, and settle doubtful answers."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from rpsolvers.adapters.base import Answer, Outcome
from rpsolvers.checks import is_convex, recession_problem, violations
from rpsolvers.conditioning import Conditioned, condition
from rpsolvers.errors import SolverError, UnsupportedModelError
from rpsolvers.interrupts import Interrupt
from rpsolvers.options import Options
from rpsolvers.problem import Problem
from rpsolvers.registry import adapter_class, automatic
from rpsolvers.solution import Solution, Status
from rpsolvers.verdict import judge

INTEGER_TOLERANCE = 1e-6
FRAGILE_TOLERANCE = 1e-7  # below this, HiGHS still cuts off solutions of a widened problem


class Driver:
    def __init__(self, name: str) -> None:
        self.name = name
        self._interrupt = Interrupt()
        self._adapter = adapter_class(name)(self._interrupt)
        self._version = self._adapter.version()
        self._loaded: Problem | None = None
        self._deadline = math.inf
        self._iterations = 0
        self._incumbent: np.ndarray | None = None

    def solve(
        self, problem: Problem, kept: np.ndarray, options: Options, start: np.ndarray | None
    ) -> Solution:
        """Solve ``problem``, whose leading rows are rows ``kept`` of the one solved before."""
        if problem.kind not in self._adapter.classes:
            raise UnsupportedModelError(
                f"{self.name} solves {', '.join(self._adapter.classes)} models, and this one is of class "
                f"{problem.kind}. Use the solver {automatic(problem.kind)} instead."
            )
        if problem.hessian is not None and not is_convex(problem.sign * problem.hessian):
            raise UnsupportedModelError(
                "The objective is not convex (or, if maximised, concave), so no answer could be checked. "
                "Solve the model with a global solver through Pyomo's SolverFactory."
            )
        began = time.perf_counter()
        self._deadline = began + (math.inf if options.time_limit is None else options.time_limit)
        self._iterations = 0
        with self._interrupt:
            solution = self._solve(
                problem, kept, options, self._warm(problem, options) if start is None else start
            )
        self._incumbent = solution.x
        return replace(
            solution,
            interrupted=self._interrupt.pressed,
            seconds=time.perf_counter() - began,
            solver=self.name,
            version=self._version,
            iterations=self._iterations,
        )

    def _warm(self, problem: Problem, options: Options) -> np.ndarray | None:
        """The last solution of an integer model, if it is still feasible and no cutoff rules it out."""
        x = self._incumbent
        if x is None or problem.integer is None or len(x) != problem.columns or options.cutoff is not None:
            return None
        return x if violations(problem, x)[0] <= 1e-9 else None

    def _solve(
        self, problem: Problem, kept: np.ndarray, options: Options, start: np.ndarray | None
    ) -> Solution:
        if problem.columns == 0:
            feasible = (problem.row_lower <= 0).all() and (problem.row_upper >= 0).all()
            outcome = Outcome.SOLVED if feasible else Outcome.INFEASIBLE
            return judge(problem, Answer(outcome, np.zeros(0), np.zeros(problem.rows)), options)
        if _has_empty_range(problem):
            return judge(problem, Answer(Outcome.INFEASIBLE), options)
        if problem.integer is not None:
            return self._solve_relaxation(problem, kept, options, start)
        conditioned = condition(problem, self._adapter.smallest_coefficient, relax=False)
        answer = self._run(conditioned.problem, kept, _in_solver_units(options, conditioned), None)
        solution = judge(problem, _in_caller_units(answer, conditioned), options)
        if _is_settled(answer, solution, conditioned):
            return solution
        return self._solve_relaxation(problem, None, options, None)

    def _solve_relaxation(
        self, problem: Problem, kept: np.ndarray | None, options: Options, start: np.ndarray | None
    ) -> Solution:
        """The route for whatever duals cannot prove: integer bounds, and the lack of an optimum."""
        conditioned = condition(problem, self._adapter.smallest_coefficient, relax=True)
        native = _in_solver_units(options, conditioned)
        if conditioned.fragile is not None:
            usual = FRAGILE_TOLERANCE if problem.integer is None else INTEGER_TOLERANCE
            tolerance = max(options.tolerance or usual, FRAGILE_TOLERANCE)
            conditioned, native = conditioned.widened(2 * tolerance), replace(native, tolerance=tolerance)
        start = None if start is None else start / conditioned.units
        careful = replace(native, native={**self._adapter.careful, **native.native})
        for attempt, warm in ((native, kept), (careful, None)):
            answer = self._run(conditioned.problem, warm, attempt, start)
            if answer.outcome is Outcome.NO_OPTIMUM:
                answer = self._infeasible_or_unbounded(conditioned, attempt)
            solution = judge(problem, _in_caller_units(answer, conditioned), options)
            if solution.status is not Status.UNKNOWN or answer.outcome is Outcome.STOPPED:
                return solution
        reason = answer.detail if answer.outcome is Outcome.FAILED else "its answer violates the model"
        raise self._failure(problem, reason, conditioned)

    def _infeasible_or_unbounded(self, conditioned: Conditioned, options: Options) -> Answer:
        """Solvers confuse the two. Unbounded takes a feasible point and an improving ray."""
        problem, options = conditioned.problem, replace(options, cutoff=None, stop_at=None)
        point = self._run(problem.replace(cost=0.0, hessian=None), None, options, None)
        if point.outcome is Outcome.NO_OPTIMUM:  # which a constant objective leaves one reason for
            return Answer(Outcome.INFEASIBLE)
        if point.outcome is not Outcome.SOLVED:
            return Answer(point.outcome, detail=point.detail)
        if conditioned.altered:
            return Answer(Outcome.FAILED, detail="it is unbounded without them")
        rays = condition(recession_problem(problem), self._adapter.smallest_coefficient, relax=False)
        ray = self._run(rays.problem, None, options, None)
        self._loaded = None
        if ray.outcome is Outcome.STOPPED:
            return Answer(Outcome.STOPPED)
        if ray.x is None or problem.cost @ ray.x >= -1e-9 * np.abs(problem.cost).max():
            return Answer(
                Outcome.FAILED, detail="it reports no optimum, but the model is feasible and bounded"
            )
        return Answer(Outcome.NO_OPTIMUM)

    def _run(
        self, problem: Problem, kept: np.ndarray | None, options: Options, start: np.ndarray | None
    ) -> Answer:
        loaded, self._loaded = self._loaded, None
        if loaded is not None and kept is not None and _is_update(loaded, problem, kept):
            self._adapter.update(loaded, problem, kept)
        else:
            self._adapter.load(problem)
        self._loaded = problem
        if self._interrupt.pressed:
            return Answer(Outcome.STOPPED)
        if options.time_limit is not None:
            remaining = max(0.0, self._deadline - time.perf_counter())
            options = replace(options, time_limit=remaining if remaining < 1e9 else None)
        adapter = self._adapter
        adapter.so_far = Answer(Outcome.STOPPED, x=start)
        run = partial(adapter.run, problem, options, start)
        answer = (
            self._interrupt.wait_for(run, self._deadline) if adapter.may_stall(problem, options) else run()
        )
        if answer is None:
            return self._abandon()
        self._iterations += answer.iterations
        return answer

    def _abandon(self) -> Answer:
        """Leave a stalled solver behind, told to stop when it next listens, and take a new one."""
        stalled, self._loaded = self._adapter, None
        self._adapter = type(stalled)(self._interrupt)
        stalled.interrupt = Interrupt()
        stalled.interrupt.pressed = True
        return stalled.so_far

    def _failure(self, problem: Problem, reason: str, conditioned: Conditioned) -> SolverError:
        subject = f"the {problem.kind} {problem.name or 'model'}"
        if not conditioned.altered:
            return SolverError(f"{self.name} failed on {subject}: {reason}. Try another solver.")
        size = np.abs(problem.matrix.data) if problem.nonzeros else np.ones(1)
        return UnsupportedModelError(
            f"{self.name} cannot settle {subject}, which depends on numbers beyond its range: {reason}. "
            f"The coefficients run from {size.min():.0e} to {size.max():.0e}. "
            "Rescale the model, and give its variables finite bounds of moderate size."
        )


def _is_settled(answer: Answer, solution: Solution, conditioned: Conditioned) -> bool:
    """Whether a continuous solve needs no second, cold attempt on a wider problem."""
    if answer.outcome is Outcome.INFEASIBLE:
        return not conditioned.altered and conditioned.fragile is None
    return answer.outcome is Outcome.STOPPED or (answer.outcome is Outcome.SOLVED and solution.x is not None)


def _has_empty_range(problem: Problem) -> bool:
    """Whether some bounds clearly cross. Solvers reject those, or swap them."""
    lower = np.concatenate([problem.lower, problem.row_lower])
    upper = np.concatenate([problem.upper, problem.row_upper])
    return bool((lower > upper + 1e-9).any() or lower.max() == np.inf or upper.min() == -np.inf)


def _in_solver_units(options: Options, conditioned: Conditioned) -> Options:
    if conditioned.problem.integer is None:
        if options.cutoff is None and options.stop_at is None:
            return options
        return replace(options, cutoff=None, stop_at=None)
    scale = conditioned.cost_scale
    cutoff, stop_at = (
        None if level is None or math.isinf(level) else scale * level
        for level in (options.cutoff, options.stop_at)
    )
    absolute_gap = options.absolute_gap and min(abs(scale), 1.0) * options.absolute_gap
    return replace(options, cutoff=cutoff, stop_at=stop_at, absolute_gap=absolute_gap)


def _in_caller_units(answer: Answer, conditioned: Conditioned) -> Answer:
    duals = None if answer.duals is None else answer.duals * (conditioned.row_scale / conditioned.cost_scale)
    bound = answer.bound if abs(answer.bound) < 1e20 else -math.inf  # each solver has its own infinity
    x = None if answer.x is None else answer.x * conditioned.units
    return Answer(answer.outcome, x, duals, bound / conditioned.cost_scale)


def _is_update(old: Problem, new: Problem, kept: np.ndarray) -> bool:
    """Whether ``new`` differs from ``old`` only in the ways that `Adapter.update` handles."""
    if old.kind != new.kind or new.columns < old.columns or (len(kept) and kept[-1] >= old.rows):
        return False
    if old.integer is not None and new.integer is not None and not np.array_equal(old.integer, new.integer):
        return False
    if old.hessian is not None and (old.columns != new.columns or not _starts_with(new.hessian, old.hessian)):
        return False
    if len(kept) == old.rows:
        return new.matrix is old.matrix or _starts_with(new.matrix, old.matrix)
    return _starts_with(new.matrix, old.matrix[kept])


def _starts_with(matrix: sparse.csr_array, top: sparse.csr_array) -> bool:
    return (
        np.array_equal(matrix.indptr[: len(top.indptr)], top.indptr)
        and np.array_equal(matrix.indices[: top.nnz], top.indices)
        and np.array_equal(matrix.data[: top.nnz], top.data)
    )
