"""IBM CPLEX, through its Python API."""

from __future__ import annotations

import functools
import itertools
import sys
from typing import Any, ClassVar

import cplex
import numpy as np
from cplex.exceptions import CplexError, CplexSolverError, error_codes
from scipy import sparse

from rpsolvers.adapters.base import Adapter, Answer, Outcome, bad_option, removed_rows, too_large
from rpsolvers.interrupts import Interrupt
from rpsolvers.options import Options
from rpsolvers.problem import Problem

OUTCOMES = {
    "optimal": Outcome.SOLVED,
    "optimal_infeasible": Outcome.SOLVED,  # outside the tolerance once unscaled: our own check decides
    "optimal_tolerance": Outcome.SOLVED,
    "infeasible": Outcome.INFEASIBLE,
    "unbounded": Outcome.NO_OPTIMUM,
    "infeasible_or_unbounded": Outcome.NO_OPTIMUM,
    "abort_primal_obj_limit": Outcome.NO_OPTIMUM,  # the barrier method diverged
    "abort_dual_obj_limit": Outcome.NO_OPTIMUM,
    "num_best": Outcome.STOPPED,
    "feasible": Outcome.STOPPED,
}
FREE_LICENCE = "1000 rows and columns"


class Cplex(Adapter):
    classes = ("LP", "MILP", "QP", "MIQP")
    careful: ClassVar = {"preprocessing.presolve": 0, "emphasis.numerical": 1}
    smallest_coefficient = 1e-13

    def __init__(self, interrupt: Interrupt) -> None:
        super().__init__(interrupt)
        self._cplex: Any = cplex.Cplex()
        self._aborter = self._cplex.use_aborter(cplex.Aborter())
        self._send_log_to(None)

    def version(self) -> str:
        return self._cplex.get_version()

    def licence(self) -> str:
        self._cplex.variables.add(obj=[0.0] * 1001)
        try:
            self._cplex.solve()
        except CplexSolverError:
            return FREE_LICENCE
        return super().licence()

    def load(self, problem: Problem) -> None:
        model = self._cplex
        model.set_problem_type(model.problem_type.LP)
        model.linear_constraints.delete()
        model.variables.delete()
        self._extend(problem, 0, 0)
        if problem.integer is not None:
            model.variables.set_types([(column, "I") for column in np.flatnonzero(problem.integer).tolist()])
        if problem.hessian is not None:
            model.objective.set_quadratic(_pairs(problem.hessian))

    def update(self, old: Problem, new: Problem, kept: np.ndarray) -> None:
        if new.integer is not None:
            return self.load(new)  # or CPLEX resumes a tree that an earlier cutoff pruned
        if len(kept) < old.rows:
            self._cplex.linear_constraints.delete(removed_rows(old, kept).tolist())
        self._extend(new, len(kept), old.columns)

    def _extend(self, new: Problem, rows_held: int, columns_held: int) -> None:
        """Add the rows and columns that are missing, and set all costs and bounds."""
        model, rows = self._cplex, self._cplex.linear_constraints
        if new.columns > columns_held:
            model.variables.add(obj=[0.0] * (new.columns - columns_held))
        if new.rows > rows_held:
            rows.add(lin_expr=_pairs(new.matrix[rows_held:]))
        if new.rows:
            senses, sides, ranges = _sides(new)
            rows.set_senses(list(enumerate(senses)))
            rows.set_rhs(list(enumerate(sides)))
            rows.set_range_values(list(enumerate(ranges)))
        model.objective.set_linear(list(enumerate(new.cost.tolist())))
        model.objective.set_offset(float(new.offset))
        model.variables.set_lower_bounds(list(enumerate(_finite(new.lower))))
        model.variables.set_upper_bounds(list(enumerate(_finite(new.upper))))

    def run(self, problem: Problem, options: Options, start: np.ndarray | None) -> Answer:
        model = self._cplex
        self._configure(_translate(problem, options))
        self._send_log_to(sys.stderr if options.log else None)
        if start is not None:
            given = np.flatnonzero(~np.isnan(start))
            model.MIP_starts.add([given.tolist(), start[given].tolist()], model.MIP_starts.effort_level.auto)
        self._aborter.clear()
        try:
            self.interrupt.watch(model.solve, self._aborter.abort)
        except CplexSolverError as error:
            if error.args[2] == error_codes.CPXERR_RESTRICTED_VERSION:
                raise too_large("CPLEX", problem, FREE_LICENCE) from None
            return Answer(Outcome.FAILED, detail=str(error).strip())
        return self._answer(problem)

    def _answer(self, problem: Problem) -> Answer:
        solution = self._cplex.solution
        status = solution.status[solution.get_status()]
        # CPLEX catches Ctrl-C itself, and reports it just as it reports reaching the target.
        target = self._cplex.parameters.mip.limits.lowerobjstop.get()
        on_target = status == "MIP_abort_feasible" and solution.get_objective_value() <= target + 1e-9
        self.interrupt.pressed |= status.startswith(("abort_user", "MIP_abort")) and not on_target
        otherwise = Outcome.STOPPED if "abort" in status or "limit" in status else Outcome.FAILED
        outcome = OUTCOMES.get(status.removeprefix("MIP_"), otherwise)
        exists = solution.get_solution_type() != solution.type.none
        has_point = exists and (outcome is Outcome.SOLVED or solution.is_primal_feasible())
        has_duals = exists and problem.integer is None
        return Answer(
            outcome,
            x=np.array(solution.get_values()) if has_point else None,
            duals=np.array(solution.get_dual_values() if problem.rows else []) if has_duals else None,
            bound=-np.inf if problem.integer is None else self._best_bound(),
            iterations=solution.progress.get_num_iterations()
            + solution.progress.get_num_barrier_iterations(),
            detail=status,
        )

    def _best_bound(self) -> float:
        try:
            return self._cplex.solution.MIP.get_best_objective()
        except CplexSolverError:
            return -np.inf

    def _configure(self, settings: dict[str, Any]) -> None:
        parameters = self._cplex.parameters
        parameters.reset()
        for name, value in settings.items():
            try:
                functools.reduce(getattr, name.replace("_", ".").split("."), parameters).set(value)
            except (AttributeError, CplexError, TypeError, OverflowError):
                known = [repr(parameter).removeprefix("parameters.") for parameter, _ in parameters.get_all()]
                raise bad_option("CPLEX", name, value, known) from None

    def _send_log_to(self, stream: Any) -> None:
        for kind in ("results", "log", "warning", "error"):
            getattr(self._cplex, f"set_{kind}_stream")(stream)


def _translate(problem: Problem, options: Options) -> dict[str, Any]:
    tolerance = options.tolerance and float(np.clip(options.tolerance, 1e-9, 1e-2))
    method = {"simplex": 2, "interior": 4, None: None}[options.method]
    settings = {
        "read.datacheck": 0,
        "timelimit": options.time_limit,
        "mip.tolerances.mipgap": options.gap and min(options.gap, 1.0),
        "mip.tolerances.absmipgap": options.absolute_gap,
        "threads": options.threads,
        "randomseed": options.seed,
        "simplex.tolerances.feasibility": tolerance,
        "simplex.tolerances.optimality": tolerance,
        "mip.tolerances.integrality": tolerance or 1e-6,
        "barrier.convergetol": tolerance and min(tolerance, 1e-8),
        "lpmethod" if problem.hessian is None else "qpmethod": method,
        "mip.tolerances.uppercutoff": options.cutoff,
        "mip.limits.lowerobjstop": options.stop_at,
    }
    return {name: value for name, value in settings.items() if value is not None} | dict(options.native)


def _finite(values: np.ndarray) -> list[float]:
    return np.clip(values, -cplex.infinity, cplex.infinity).tolist()


def _sides(problem: Problem) -> tuple[str, list[float], list[float]]:
    """Each row's sense, right-hand side and range."""
    lower, upper = problem.row_lower, problem.row_upper
    senses = np.select([lower == upper, np.isinf(lower), np.isinf(upper)], ["E", "L", "G"], "R")
    ranges = np.where(senses == "R", upper - lower, 0.0)
    return "".join(senses), _finite(np.where(senses == "L", upper, lower)), ranges.tolist()


def _pairs(matrix: sparse.csr_array) -> list[list[list[Any]]]:
    indices, data, starts = matrix.indices.tolist(), matrix.data.tolist(), matrix.indptr.tolist()
    return [[indices[first:last], data[first:last]] for first, last in itertools.pairwise(starts)]
