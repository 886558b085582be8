"""Array types, and read-only copies."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Mask = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)


class Immutable:
    """Base of the objects that never change, so that a deep copy, such as a Pyomo clone makes, shares them."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def frozen(values: Any, dtype: Any = np.float64) -> NDArray[Any]:
    """A read-only array that nobody else can write to. One that already is such is not copied."""
    sealed = isinstance(values, np.ndarray) and values.flags.owndata and not values.flags.writeable
    if sealed and values.dtype == dtype:
        return values
    array = np.array(values, dtype=dtype)
    array.setflags(write=False)
    return array


def frozen_matrix(matrix: Any) -> sparse.csr_array:
    """A read-only CSR matrix with sorted indices and no repeated or zero entries."""
    if isinstance(matrix, sparse.csr_array) and getattr(matrix, "_sealed", False):
        return matrix
    copy = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    copy.sum_duplicates()
    copy.eliminate_zeros()
    for part in (copy.data, copy.indices, copy.indptr):
        part.setflags(write=False)
    copy._sealed = True
    return copy


def largest(values: Any) -> float:
    """The largest magnitude, or 0 of nothing."""
    return float(np.abs(values).max(initial=0.0))
