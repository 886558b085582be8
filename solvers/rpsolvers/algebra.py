"""Turn a `Problem` back into a Pyomo model, for Pyomo's own writers and solver interfaces."""

from __future__ import annotations

from typing import Any

import numpy as np
from pyomo import core
from pyomo.common.gc_manager import PauseGC
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from rpsolvers.problem import Problem


def to_pyomo(problem: Problem) -> Any:
    """A model with variables ``x[column]`` and constraints ``rows[row]``. Vacuous rows are left out."""
    model = core.ConcreteModel(problem.name or "model")
    matrix = problem.matrix
    with PauseGC():
        model.x = core.Var(range(problem.columns), bounds=lambda _, j: (problem.lower[j], problem.upper[j]))
        x = list(model.x.values())
        for column in [] if problem.integer is None else np.flatnonzero(problem.integer):
            x[column].domain = core.Integers

        def linear(columns: Any, coefficients: np.ndarray) -> Any:
            terms = zip(coefficients.tolist(), (x[column] for column in columns), strict=True)
            return LinearExpression([MonomialTermExpression(term) for term in terms])

        def row(_: Any, index: int) -> Any:
            lower, upper = float(problem.row_lower[index]), float(problem.row_upper[index])
            entries = slice(matrix.indptr[index], matrix.indptr[index + 1])
            if (entries.start == entries.stop and lower <= 0 <= upper) or (lower, upper) == (-np.inf, np.inf):
                return core.Constraint.Skip
            body = linear(matrix.indices[entries], matrix.data[entries])
            return body == lower if lower == upper else (lower, body, upper)

        model.rows = core.Constraint(range(problem.rows), rule=row)
        used = np.flatnonzero(problem.cost)
        objective = linear(used, problem.cost[used]) + problem.offset
        if problem.hessian is not None:
            hessian = problem.hessian.tocoo()
            products = zip(hessian.row, hessian.col, hessian.data.tolist(), strict=True)
            objective += sum(weight / 2 * x[i] * x[j] for i, j, weight in products)
        model.objective = core.Objective(
            expr=objective, sense=core.maximize if problem.maximize else core.minimize
        )
    return model
