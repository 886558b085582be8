"""Find the adapter for a solver's name."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING

from rpsolvers.errors import MissingSolverError

if TYPE_CHECKING:
    from rpsolvers.adapters.base import Adapter

BUILT_IN = {
    "highs": "rpsolvers.adapters.highs:Highs",
    "clarabel": "rpsolvers.adapters.clarabel:Clarabel",
}


def automatic(kind: str) -> str:
    """The licence-free solver for a model class."""
    return {"QP": "clarabel", "MIQP": "scip"}.get(kind, "highs")


def adapter_class(name: str) -> type[Adapter]:
    if name not in BUILT_IN:
        raise MissingSolverError(f"There is no solver {name!r}. Choose from {', '.join(BUILT_IN)}.")
    return pkgutil.resolve_name(BUILT_IN[name])
