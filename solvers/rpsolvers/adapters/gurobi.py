"""Gurobi, through gurobipy."""

from __future__ import annotations

import functools
import sys
from typing import Any, ClassVar

import gurobipy
import numpy as np
from gurobipy import GRB

from rpsolvers.adapters.base import Adapter, Answer, Outcome, bad_option, removed_rows, too_large
from rpsolvers.errors import LicenceError, SolverError
from rpsolvers.options import Options
from rpsolvers.problem import Problem

OUTCOMES = {
    GRB.OPTIMAL: Outcome.SOLVED,
    GRB.INFEASIBLE: Outcome.INFEASIBLE,
    GRB.CUTOFF: Outcome.INFEASIBLE,
    GRB.UNBOUNDED: Outcome.NO_OPTIMUM,
    GRB.INF_OR_UNBD: Outcome.NO_OPTIMUM,
    GRB.TIME_LIMIT: Outcome.STOPPED,
    GRB.ITERATION_LIMIT: Outcome.STOPPED,
    GRB.NODE_LIMIT: Outcome.STOPPED,
    GRB.SOLUTION_LIMIT: Outcome.STOPPED,
    GRB.WORK_LIMIT: Outcome.STOPPED,
    GRB.MEM_LIMIT: Outcome.STOPPED,
    GRB.USER_OBJ_LIMIT: Outcome.STOPPED,
    GRB.INTERRUPTED: Outcome.STOPPED,
    GRB.SUBOPTIMAL: Outcome.STOPPED,
}
FREE_LICENCE = "2000 rows and columns (200 columns if quadratic)"


@functools.cache
def _environment() -> Any:
    """One environment per process, since each takes a licence token. It starts without the banner."""
    try:
        return gurobipy.Env(params={"OutputFlag": 0})
    except gurobipy.GurobiError as error:
        raise LicenceError(
            f"Gurobi could not start: {error}. Mend its licence, or use the solver highs."
        ) from None


class Gurobi(Adapter):
    """Gurobi has no ranged rows, so a row with two different sides gets a twin for its upper side."""

    classes = ("LP", "MILP", "QP", "MIQP")
    careful: ClassVar = {"Presolve": 0, "NumericFocus": 2}
    smallest_coefficient = 1e-13

    def version(self) -> str:
        return ".".join(map(str, gurobipy.gurobi.version()))

    def licence(self) -> str:
        with gurobipy.Model(env=_environment()) as probe:
            probe.addVars(2001)
            try:
                probe.optimize()
            except gurobipy.GurobiError:
                return FREE_LICENCE
        return super().licence()

    def load(self, problem: Problem) -> None:
        self._model: Any = gurobipy.Model(env=_environment())
        self._settings: dict[str, Any] = {}
        kinds: Any = GRB.CONTINUOUS
        if problem.integer is not None:
            kinds = np.where(problem.integer, GRB.INTEGER, GRB.CONTINUOUS)
        self._variables = self._model.addMVar(
            problem.columns, problem.lower, problem.upper, vtype=kinds
        ).tolist()
        self._model.update()
        curvature: Any = None if problem.hessian is None else problem.hessian / 2
        self._model.setMObjective(curvature, problem.cost, problem.offset, sense=GRB.MINIMIZE)
        self._rows: list[Any] = []
        self._twins: list[Any] = []
        self._add_rows(problem, 0)

    def update(self, old: Problem, new: Problem, kept: np.ndarray) -> None:
        model, staying, was_ranged = self._model, len(kept), _is_ranged(old)
        if not np.array_equal(was_ranged[kept], _is_ranged(new)[:staying]):
            return self.load(new)
        if staying < old.rows:
            twin_stays = np.isin(np.flatnonzero(was_ranged), kept)
            model.remove([self._rows[row] for row in removed_rows(old, kept)])
            model.remove([self._twins[twin] for twin in np.flatnonzero(~twin_stays)])
            self._rows = [self._rows[row] for row in kept]
            self._twins = [self._twins[twin] for twin in np.flatnonzero(twin_stays)]
        self._variables += model.addVars(new.columns - old.columns).values()
        model.update()
        self._add_rows(new, staying)
        senses, sides = _first_sides(new)
        model.setAttr("Sense", self._rows, senses.tolist())
        model.setAttr("RHS", self._rows + self._twins, [*sides, *new.row_upper[_is_ranged(new)]])
        for attribute, values in (("Obj", new.cost), ("LB", new.lower), ("UB", new.upper)):
            model.setAttr(attribute, self._variables, values.tolist())
        model.ObjCon = new.offset

    def _add_rows(self, problem: Problem, first: int) -> None:
        model, (senses, sides) = self._model, _first_sides(problem)
        if first < problem.rows:
            self._rows += model.addMConstr(
                problem.matrix[first:], None, senses[first:], sides[first:]
            ).tolist()
        ranged = first + np.flatnonzero(_is_ranged(problem)[first:])
        if ranged.size:
            self._twins += model.addMConstr(
                problem.matrix[ranged], None, "<", problem.row_upper[ranged]
            ).tolist()
        model.update()

    def run(self, problem: Problem, options: Options, start: np.ndarray | None) -> Answer:
        model = self._model
        self._configure(_translate(problem, options))
        if problem.integer is not None:
            model.reset(1)  # or Gurobi resumes a tree that an earlier cutoff pruned
        if start is not None:
            model.setAttr("Start", self._variables, np.nan_to_num(start, nan=GRB.UNDEFINED).tolist())
        try:
            self.interrupt.watch(lambda: model.optimize(_log if options.log else None), model.terminate)
        except gurobipy.GurobiError as error:
            if error.errno == GRB.Error.SIZE_LIMIT_EXCEEDED:
                raise too_large("Gurobi", problem, FREE_LICENCE) from None
            raise SolverError(f"Gurobi failed: {error}. Try another solver.") from None

        self.interrupt.pressed |= model.Status == GRB.INTERRUPTED
        return Answer(
            OUTCOMES.get(model.Status, Outcome.FAILED),
            x=np.array(model.getAttr("X", self._variables)) if model.SolCount else None,
            duals=self._duals(problem),
            bound=-np.inf if problem.integer is None else getattr(model, "ObjBound", -np.inf),
            iterations=int(model.IterCount + model.BarIterCount),
            detail=f"status {model.Status}",
        )

    def _duals(self, problem: Problem) -> np.ndarray | None:
        try:
            duals = np.array(self._model.getAttr("Pi", self._rows + self._twins), dtype=float)
        except gurobipy.GurobiError:
            return None
        duals[np.flatnonzero(_is_ranged(problem))] += duals[problem.rows :]
        return duals[: problem.rows]

    def _configure(self, settings: dict[str, Any]) -> None:
        model = self._model
        for name in self._settings.keys() - settings.keys():
            model.setParam(name, model.getParamInfo(name)[-1])
        self._settings = {}
        known = [name for name in dir(GRB.Param) if not name.startswith("_")]
        for name, value in settings.items():
            try:
                model.setParam(name, value)
            except (gurobipy.GurobiError, TypeError, ValueError, OverflowError):
                raise bad_option("Gurobi", name, value, known) from None
            self._settings[name] = value


def _translate(problem: Problem, options: Options) -> dict[str, Any]:
    tolerance = options.tolerance and float(np.clip(options.tolerance, 1e-9, 1e-2))
    method = {"simplex": 1, "interior": 2, None: None}[options.method]
    settings = {
        "LogToConsole": 0,
        "OutputFlag": int(options.log),
        "TimeLimit": options.time_limit,
        "MIPGap": options.gap,
        "MIPGapAbs": options.absolute_gap,
        "Threads": options.threads,
        "Seed": options.seed,
        "FeasibilityTol": tolerance,
        "OptimalityTol": tolerance,
        "IntFeasTol": tolerance or 1e-6,
        "BarConvTol": tolerance and min(tolerance, 1e-8),
        "Method": method if problem.integer is None else None,
        "Cutoff": options.cutoff,
        "BestObjStop": options.stop_at,
    }
    return {name: value for name, value in settings.items() if value is not None} | dict(options.native)


def _log(model: Any, where: int) -> None:
    if where == GRB.Callback.MESSAGE:
        sys.stderr.write(model.cbGet(GRB.Callback.MSG_STRING))


def _is_ranged(problem: Problem) -> np.ndarray:
    lower, upper = problem.row_lower, problem.row_upper
    return np.isfinite(lower) & np.isfinite(upper) & (lower != upper)


def _first_sides(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    lower, upper = problem.row_lower, problem.row_upper
    senses = np.where(lower == upper, "=", np.where(np.isfinite(lower), ">", "<"))
    return senses, np.where(np.isfinite(lower), lower, upper)
