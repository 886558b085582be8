"""How far numbers may be from what they stand for, judged by the digits that they show."""

from typing import Any

import numpy as np
from scipy import sparse

from rpmodels.mdp.arrays import EPSILON, Floats, Integers, Mask

FULL_DIGITS = 14
"""A number with this many significant digits has not been rounded for display."""

SINGLE = 2.0**-23
"""The relative spacing of float32 numbers."""

SAMPLE = 1000
MAGNITUDES = np.arange(-324.0, 309.0)
"""The decimal exponents that a double can have."""


def half_units(values: Any) -> Floats:
    """Half a unit in the last digit that each value may have been rounded to.

    The values may have been rounded to the most decimals that any shows (or to tens, say), or to the most
    significant digits (at least 3). Each gets the larger of the two errors.
    """
    values = np.abs(np.asarray(values, dtype=np.float64))
    if not values.any():
        return np.full(values.shape, 0.5)
    digits, decimals = _most_digits(values.ravel())
    units = np.maximum(10.0 ** (MAGNITUDES + 1 - max(digits, 3)), 10.0**-decimals)
    if units[_magnitudes(values.max(keepdims=True))] == units[0]:
        return np.full(values.shape, 0.5 * units[0])
    return (0.5 * units)[_magnitudes(values)]


def rounding_of_rows(rows: sparse.csr_array) -> tuple[Floats, float]:
    """For rows of probabilities: how far rounding can have moved each sum, and ρ.

    ρ bounds the ℓ1 distance from a rescaled row to the row that was rounded. Both are 0 unless the rows
    show signs of rounding: sums that miss 1, or long decimals cut short.
    """
    ones = np.ones(rows.shape[1])
    miss = np.abs(rows @ ones - 1)
    if (miss <= 4 * EPSILON * (np.diff(rows.indptr) + 1)).all():
        full = _sample_digits(rows.data)[0] >= FULL_DIGITS
        if full or not _cut_short(np.trim_zeros(np.unique(rows.data))):
            return np.zeros(len(miss)), 0.0
    errors = half_units(rows.data)
    if _single(rows.data):
        errors = np.maximum(errors, SINGLE * rows.data)
    reach = sparse.csr_array((errors, rows.indices, rows.indptr), rows.shape) @ ones
    return reach, float((reach + 2 * miss).max())


def _most_digits(values: Floats) -> tuple[int, int]:
    """The most significant digits and the most decimals among values ≥ 0.

    A sample proposes both, and one pass finds the few values that show more.
    """
    digits, decimals = _sample_digits(values)
    if len(values) <= SAMPLE or digits >= 16:
        return digits, decimals
    values = np.unique(values)
    scaled = (
        values
        * (10.0 ** np.minimum(digits - 1 - MAGNITUDES, np.clip(decimals, -300, 300)))[_magnitudes(values)]
    )
    tolerance = SINGLE / 2 if _single(values) else 4 * EPSILON
    longer = values[np.abs(scaled - np.rint(scaled)) > tolerance * scaled]
    more_digits, more_decimals = _digits_shown(longer)
    return max(digits, more_digits), max(decimals, more_decimals)


def _sample_digits(values: Floats) -> tuple[int, int]:
    return _digits_shown(values[:: len(values) // (SAMPLE + 1) + 1])


def _digits_shown(values: Floats) -> tuple[int, int]:
    values = values[values > 0]
    digits = _significant_digits(values)
    return int(digits.max(initial=1)), int((digits - 1 - _exponents(values)).max(initial=-300))


def _magnitudes(values: Floats) -> Integers:
    """Each value's position in `MAGNITUDES`."""
    exponents = _exponents(np.maximum(values, 5e-324))
    exponents -= MAGNITUDES[0]
    return exponents.astype(np.intp)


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
        return all((part.astype(np.float32) == part).all() for part in (values[:SAMPLE], values))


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
