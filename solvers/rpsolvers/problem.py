"""The matrix form in which every backend receives a model."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Problem:
    """Optimise ``cost·x + x'·hessian·x / 2 + offset``
    subject to ``row_lower ≤ matrix·x ≤ row_upper`` and ``lower ≤ x ≤ upper``.

    Bounds may be infinite, and a scalar stands for a constant vector. ``integer`` masks the integer
    columns; ``hessian`` is the whole matrix, not a triangle. The data are copied and read-only.
    """

    cost: np.ndarray
    matrix: sparse.csr_array
    row_lower: np.ndarray
    row_upper: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    integer: np.ndarray | None = None
    hessian: sparse.csr_array | None = None
    offset: float = 0.0
    maximize: bool = False
    name: str = ""

    if TYPE_CHECKING:  # the fields are arrays, but anything array-like may be passed

        def __init__(self, **fields: Any) -> None: ...

    def __post_init__(self) -> None:
        self._store(dict(vars(self)))

    def replace(self, **changes: Any) -> Problem:
        """A copy with some fields changed. The other fields are shared, and not checked again."""
        changed = copy.copy(self)
        changed._store(changes)
        return changed

    def _store(self, given: dict[str, Any]) -> None:
        state = vars(self)
        if "matrix" in given:
            state["matrix"] = _frozen_matrix(given.pop("matrix"), "matrix")
            for cached in ("transpose", "magnitudes", "column_weights"):
                state.pop(cached, None)
        rows, columns = self.matrix.shape
        for field, value in given.items():
            if field in ("row_lower", "row_upper"):
                state[field] = _frozen_vector(value, rows, field)
            elif field in ("cost", "lower", "upper"):
                state[field] = _frozen_vector(value, columns, field)
            elif field == "integer":
                state[field] = _frozen_mask(value, columns)
            elif field == "hessian":
                state[field] = _frozen_hessian(value, columns)
            elif field in ("offset", "maximize", "name"):
                state[field] = value
            else:
                raise TypeError(f"Problem has no field {field!r}")

    @property
    def rows(self) -> int:
        return self.matrix.shape[0]

    @property
    def columns(self) -> int:
        return self.matrix.shape[1]

    @property
    def nonzeros(self) -> int:
        return self.matrix.nnz

    @property
    def kind(self) -> str:
        """The model class: LP, QP, MILP or MIQP."""
        return ("" if self.integer is None else "MI") + ("LP" if self.hessian is None else "QP")

    @property
    def sign(self) -> float:
        """The factor that turns the objective into one to minimise."""
        return -1.0 if self.maximize else 1.0

    @cached_property
    def transpose(self) -> sparse.csc_array:
        return self.matrix.T

    @cached_property
    def magnitudes(self) -> tuple[sparse.csr_array, sparse.csc_array]:
        """The absolute values of the matrix, and their transpose."""
        absolute = abs(self.matrix)
        return absolute, absolute.T

    @cached_property
    def column_weights(self) -> np.ndarray:
        """The ℓ1 norm of each column of the matrix, or 1 for an empty one."""
        norms = np.bincount(self.matrix.indices, np.abs(self.matrix.data), self.columns)
        return np.where(norms > 0, norms, 1.0)

    def objective(self, x: np.ndarray) -> float:
        curvature = 0.0 if self.hessian is None else x @ (self.hessian @ x) / 2
        return float(self.cost @ x + curvature + self.offset)

    def __repr__(self) -> str:
        size = f"{self.rows} rows, {self.columns} columns, {self.nonzeros} nonzeros"
        return f"Problem({self.name!r}, {self.kind}, {size})"


def _frozen_vector(value: Any, length: int, field: str) -> np.ndarray:
    vector = np.array(value, dtype=float)
    if vector.ndim == 0:
        vector = np.full(length, vector)
    if vector.shape != (length,):
        raise ValueError(f"{field} has shape {vector.shape}, but the matrix calls for ({length},)")
    if np.isnan(vector).any() or (field == "cost" and np.isinf(vector).any()):
        raise ValueError(f"{field} holds a value that is not a finite number")
    vector.flags.writeable = False
    return vector


def _frozen_mask(value: Any, length: int) -> np.ndarray | None:
    if value is None or not np.any(value):
        return None
    mask = _frozen_vector(value, length, "integer") != 0
    mask.flags.writeable = False
    return mask


def _frozen_matrix(value: Any, field: str) -> sparse.csr_array:
    matrix = sparse.csr_array(value, dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        raise ValueError(f"{field} holds a value that is not a finite number")
    matrix.data.flags.writeable = False
    return matrix


def _frozen_hessian(value: Any, length: int) -> sparse.csr_array | None:
    if value is None:
        return None
    hessian = sparse.csr_array(value, dtype=float)
    if hessian.shape != (length, length):
        raise ValueError(f"hessian has shape {hessian.shape}, but there are {length} columns")
    symmetric = _frozen_matrix((hessian + hessian.T) / 2, "hessian")
    return symmetric if symmetric.nnz else None
