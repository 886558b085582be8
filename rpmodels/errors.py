"""The error for bad input, and the wording that its messages share."""

import math
from collections.abc import Iterable, Sized
from difflib import get_close_matches
from itertools import islice
from numbers import Real
from typing import Any

LARGEST_NUMBER = 1e100


class InputError(ValueError):
    """An instance, file or option cannot be used. The message names the cause."""


def listing(items: Iterable[object], total: int | None = None, most: int = 8) -> str:
    """Join the first few items, and count the rest."""
    shown = [str(item) for item in islice(items, most)]
    if total is None:
        total = len(items) if isinstance(items, Sized) else len(shown)
    return ", ".join(shown) + (f" and {total - most:,} more" if total > most else "")


def suggestion(label: str, known: Iterable[str]) -> str:
    """A sentence that offers the known label nearest to `label`, or nothing."""
    by_folded = {name.casefold(): name for name in islice(known, 50_000)}
    nearest = get_close_matches(label.casefold(), by_folded, n=1, cutoff=0.5)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def require_number(name: str, value: Any, *, positive: bool = False, infinite: bool = False) -> float:
    """Return `value` as a float if it is at least 0 (above 0 if `positive`), and finite unless allowed."""
    usable = isinstance(value, Real) and (infinite or math.isfinite(value))
    if not usable or not (float(value) > 0 if positive else float(value) >= 0):
        kind = "a number" if infinite else "a finite number"
        raise InputError(f"{name} must be {kind} {'above 0' if positive else 'of at least 0'}, not {value}.")
    if not infinite and float(value) > LARGEST_NUMBER:
        raise InputError(f"{name} is {value:g}; the limit is {LARGEST_NUMBER:g}.")
    return float(value)
