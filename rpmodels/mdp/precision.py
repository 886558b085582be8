"""How far numbers may be from what they stand for, judged by the digits that they show."""

from typing import Any

import numpy as np
from scipy import sparse

from rpmodels.mdp.arrays import EPSILON, Floats, Mask

FULL_DIGITS = 14
"""A number with this many significant digits has not been rounded for display."""

SINGLE = 2.0**-23
"""The relative spacing of float32 numbers."""


def half_units(values: Any) -> Floats:
    """Half a unit in the last digit that each value may have been rounded to.

    The values may have been rounded to the most decimals that any of them shows, or to the most
    significant digits (at least 3). Each gets the larger of the two errors.
    """
    values = np.abs(np.asarray(values, dtype=np.float64))
    distinct = np.unique(values[values > 0])
    if not len(distinct):
        return np.full(values.shape, 0.5)
    digits = _significant_digits(distinct)
    decimals = max(int((digits - 1 - _exponents(distinct)).max()), 0)
    own = np.zeros(values.shape)
    own[values > 0] = 10.0 ** (_exponents(values[values > 0]) + 1 - max(int(digits.max()), 3))
    return 0.5 * np.maximum(own, 10.0**-decimals)


def rounding_of_rows(rows: sparse.csr_array) -> tuple[Floats, float]:
    """For rows of probabilities: how far rounding can move each sum, and ρ.

    ρ bounds the ℓ1 distance from a rescaled row to the row that was rounded. It is 0 unless the rows
    show signs of rounding: sums that miss 1, or long decimals cut short.
    """
    counts = np.diff(rows.indptr)
    row = np.repeat(np.arange(rows.shape[0]), counts)
    distinct, position = np.unique(rows.data, return_inverse=True)
    errors = np.maximum(half_units(distinct), SINGLE * distinct * _single(distinct))
    reach = np.bincount(row, errors[position], rows.shape[0])
    miss = np.abs(np.bincount(row, rows.data, rows.shape[0]) - 1)
    if (miss <= 4 * EPSILON * (counts + 1)).all() and not _cut_short(distinct[distinct > 0]):
        return reach, 0.0
    return reach, float((reach + 2 * miss).max())


def _cut_short(values: Floats) -> bool:
    """Whether the longest decimals look rounded. 0.9, 0.35, 0.0125 and 0.001 do not; 0.333 does."""
    digits = _significant_digits(values)
    if _single(values) and digits.max() >= 6:
        return True
    if digits.max() >= FULL_DIGITS:
        return False
    decimals = digits - 1 - _exponents(values)
    typed = _whole(values * 2.0**6 * 100, 1e-9) | _whole(1 / values, 1e-9)
    typed |= _whole(1 / np.maximum(1 - values, EPSILON), 1e-6) & (decimals <= 3)
    return bool((~typed & (decimals >= 3)).any())


def _whole(values: Floats, tolerance: float) -> Mask:
    return np.abs(values - np.rint(values)) <= tolerance


def _single(values: Floats) -> bool:
    """Whether the values have passed through float32."""
    with np.errstate(over="ignore"):
        return bool((values.astype(np.float32) == values).all())


def _exponents(values: Floats) -> Floats:
    return np.floor(np.log10(values) + 1e-15)


def _significant_digits(values: Floats) -> Floats:
    """The fewest digits that give each positive value, to the accuracy of its floating-point type."""
    tolerance = SINGLE / 2 if _single(values) else 4 * EPSILON
    mantissas = values / 10.0 ** np.maximum(_exponents(values), -300)
    digits = np.full(len(values), 17.0)
    open_ = np.arange(len(values))
    for count in range(1, 17):
        scaled = mantissas[open_] * 10.0 ** (count - 1)
        shown = np.abs(scaled - np.rint(scaled)) <= tolerance * scaled
        digits[open_[shown]] = count
        open_ = open_[~shown]
    return digits
