"""Read the coefficients of a linear or quadratic Pyomo expression."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyomo.common.numeric_types import native_numeric_types
from pyomo.core.base.var import VarData
from pyomo.core.expr import numeric_expr as nodes
from pyomo.core.expr.numvalue import is_fixed, value

from rpsolvers.errors import UnsupportedModelError


class Columns(dict[int, int]):
    """The column of each variable, by the variable's id."""

    def __init__(self) -> None:
        self.variables: list[Any] = []

    def of(self, variable: Any) -> int:
        column = self.setdefault(id(variable), len(self.variables))
        if column == len(self.variables):
            self.variables.append(variable)
        return column


class Terms:
    """An expression as constant + Σ coefficient·x[column] + Σ weight·x[i]·x[j]. Columns may repeat.

    ``guards`` notice when a mutable part of the expression has changed since it was read. A fixed variable
    stays a column, so that fixing and freeing it changes bounds only.
    """

    __slots__ = ("_known", "coefficients", "columns", "constant", "guards", "products")

    def __init__(self, expression: Any, known: Columns) -> None:
        self._known = known
        self.constant = 0.0
        self.columns: list[int] = []
        self.coefficients: list[float] = []
        self.products: list[tuple[int, int, float]] = []
        self.guards: list[Callable[[], bool]] = []
        self._add(expression, 1.0)

    def is_current(self) -> bool:
        return all(guard() for guard in self.guards)

    def _add(self, node: Any, factor: float) -> None:
        if node.__class__ in native_numeric_types or not node.is_potentially_variable():
            self.constant += factor * self._number(node)
        elif node.is_variable_type():
            self.columns.append(self._known.of(node))
            self.coefficients.append(factor)
        elif isinstance(node, nodes.SumExpression):
            self._add_sum(node.args, factor)
        elif node.is_named_expression_type():
            inner = node.expr
            self.guards.append(lambda: node.expr is inner)
            self._add(inner, factor)
        elif isinstance(node, nodes.NegationExpression):
            self._add(node.args[0], -factor)
        elif isinstance(node, nodes.ProductExpression):
            self._add_product(node.args[0], node.args[1], factor)
        elif isinstance(node, nodes.DivisionExpression) and is_fixed(node.args[1]):
            self._add(node.args[0], factor / self._number(node.args[1]))
        elif is_fixed(node):
            self.constant += factor * self._number(node)
        elif isinstance(node, nodes.PowExpression) and is_fixed(node.args[1]):
            self._add_power(node, factor)
        else:
            raise _nonlinear(node)

    def _add_sum(self, terms: list[Any], factor: float) -> None:
        """Nearly all the time goes here, so the two usual kinds of term are handled in line."""
        known, columns, coefficients = self._known, self.columns, self.coefficients
        monomial = nodes.MonomialTermExpression
        for term in terms:
            kind = term.__class__
            if kind is monomial:
                coefficient, variable = term.args
                if coefficient.__class__ not in native_numeric_types:
                    coefficient = self._number(coefficient)
            elif kind is VarData:
                coefficient, variable = 1.0, term
            else:
                self._add(term, factor)
                continue
            column = known.get(id(variable))
            columns.append(known.of(variable) if column is None else column)
            coefficients.append(factor * coefficient)

    def _add_power(self, node: Any, factor: float) -> None:
        base, exponent = node.args[0], self._number(node.args[1])
        if exponent not in (1, 2):
            raise _nonlinear(node)
        self._add_product(base, base if exponent == 2 else 1.0, factor)

    def _add_product(self, left: Any, right: Any, factor: float) -> None:
        if is_fixed(left):
            return self._add(right, factor * self._number(left))
        if is_fixed(right):
            return self._add(left, factor * self._number(right))
        first, second = Terms(left, self._known), Terms(right, self._known)
        if first.products or second.products:
            raise _nonlinear(left * right)
        self.guards += first.guards + second.guards
        self.constant += factor * first.constant * second.constant
        for one, other in ((first, second), (second, first)):
            self.columns += one.columns
            self.coefficients += [factor * other.constant * each for each in one.coefficients]
        self.products += [
            (i, j, factor * a * b)
            for i, a in zip(first.columns, first.coefficients, strict=True)
            for j, b in zip(second.columns, second.coefficients, strict=True)
        ]

    def _number(self, node: Any) -> float:
        if node.__class__ in native_numeric_types:
            return node
        number = value(node)
        if not node.is_constant():
            self.guards.append(lambda: is_fixed(node) and value(node) == number)
        return number


def _nonlinear(node: Any) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"The expression {str(node)[:80]} is neither linear nor quadratic. "
        "Linearise it, or solve the model with a nonlinear solver through Pyomo's SolverFactory."
    )
