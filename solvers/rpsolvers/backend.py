"""Drive one adapter: condition the problem, hand over what changed, and settle doubtful answers."""

from __future__ import annotations

import math
import time
from dataclasses import replace

import numpy as np
from scipy import sparse

from rpsolvers.adapters.base import Answer, Outcome
from rpsolvers.conditioning import Conditioned, condition
from rpsolvers.errors import SolverError, UnsupportedModelError
from rpsolvers.interrupts import Interrupt
from rpsolvers.options import Options
from rpsolvers.problem import Problem
from rpsolvers.registry import adapter_class, automatic
from rpsolvers.solution import Solution, Status
from rpsolvers.verdict import judge


class Backend:
    def __init__(self, name: str) -> None:
        self.name = name
        self._interrupt = Interrupt()
        self._adapter = adapter_class(name)(self._interrupt)
        self._version = self._adapter.version()
        self._loaded: Problem | None = None
        self._deadline = math.inf
        self._iterations = 0

    def solve(
        self, problem: Problem, kept: np.ndarray, options: Options, start: np.ndarray | None
    ) -> Solution:
        """Solve ``problem``, whose leading rows are rows ``kept`` of the one solved before."""
        if problem.kind not in self._adapter.classes:
            raise UnsupportedModelError(
                f"{self.name} solves {', '.join(self._adapter.classes)} models, and this one is of class "
                f"{problem.kind}. Use the solver {automatic(problem.kind)} instead."
            )
        began = time.perf_counter()
        self._deadline = began + (math.inf if options.time_limit is None else options.time_limit)
        self._iterations = 0
        with self._interrupt:
            solution = self._solve(problem, kept, options, start)
        return replace(
            solution,
            interrupted=self._interrupt.pressed,
            seconds=time.perf_counter() - began,
            solver=self.name,
            version=self._version,
            iterations=self._iterations,
        )

    def _solve(
        self, problem: Problem, kept: np.ndarray, options: Options, start: np.ndarray | None
    ) -> Solution:
        if problem.columns == 0:
            feasible = (problem.row_lower <= 0).all() and (problem.row_upper >= 0).all()
            outcome = Outcome.SOLVED if feasible else Outcome.INFEASIBLE
            return judge(problem, Answer(outcome, np.zeros(0), np.zeros(problem.rows)), options)
        conditioned = condition(problem, self._adapter.smallest_coefficient)
        native_options = _in_solver_units(options, conditioned)
        if conditioned.truncated is not None and problem.integer is None:
            answer = self._run(conditioned.truncated, kept, native_options, None)
            if answer.outcome in (Outcome.SOLVED, Outcome.STOPPED):
                return judge(problem, _in_caller_units(answer, conditioned), options)
            kept = np.arange(problem.rows)

        answer = self._run(conditioned.problem, kept, native_options, start)
        if answer.outcome is Outcome.FAILED:
            answer = self._run(conditioned.problem, None, native_options, start)
        if answer.outcome is Outcome.NO_OPTIMUM:
            answer = self._infeasible_or_unbounded(conditioned, native_options)
        solution = judge(problem, _in_caller_units(answer, conditioned), options)
        if solution.status is Status.UNKNOWN and answer.outcome is not Outcome.STOPPED:
            reason = answer.detail if answer.outcome is Outcome.FAILED else "its answer violates the model"
            raise self._failure(problem, reason)
        return solution

    def _infeasible_or_unbounded(self, conditioned: Conditioned, options: Options) -> Answer:
        """A problem without an optimum is unbounded exactly if it has a feasible point."""
        problem = conditioned.problem.replace(cost=0.0, hessian=None)
        answer = self._run(problem, None, replace(options, cutoff=None, stop_at=None), None)
        if answer.outcome is Outcome.SOLVED and conditioned.relaxed:
            raise self._failure(problem, "it is unbounded without the numbers that the solver cannot hold")
        outcome = Outcome.NO_OPTIMUM if answer.outcome is Outcome.SOLVED else answer.outcome
        if answer.outcome is Outcome.NO_OPTIMUM:
            outcome = Outcome.INFEASIBLE
        return Answer(outcome, detail=answer.detail)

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
        answer = self._adapter.run(problem, options, start if problem.integer is not None else None)
        self._iterations += answer.iterations
        return answer

    def _failure(self, problem: Problem, reason: str) -> SolverError:
        size = np.abs(problem.matrix.data)
        spread = f" Its coefficients range from {size.min():.0e} to {size.max():.0e}." if size.size else ""
        return SolverError(
            f"{self.name} failed on the {problem.kind} {problem.name or 'model'}: {reason}.{spread} "
            "Try another solver, or rescale the model."
        )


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
    absolute_gap = options.absolute_gap and abs(scale) * options.absolute_gap
    return replace(options, cutoff=cutoff, stop_at=stop_at, absolute_gap=absolute_gap)


def _in_caller_units(answer: Answer, conditioned: Conditioned) -> Answer:
    duals = None if answer.duals is None else answer.duals * (conditioned.row_scale / conditioned.cost_scale)
    return Answer(answer.outcome, answer.x, duals, answer.bound / conditioned.cost_scale)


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
