"""Find the adapter for a solver's name, and list what is installed."""

from __future__ import annotations

import functools
import pkgutil
from dataclasses import dataclass
from importlib import metadata
from typing import TYPE_CHECKING

from rpsolvers.errors import MissingSolverError, SolverError
from rpsolvers.interrupts import Interrupt

if TYPE_CHECKING:
    from rpsolvers.adapters.base import Adapter

ENTRY_POINT_GROUP = "rpsolvers.adapters"
BUILT_IN = {  # name: (adapter, the package that it needs)
    "highs": ("rpsolvers.adapters.highs:Highs", "highspy"),
    "clarabel": ("rpsolvers.adapters.clarabel:Clarabel", "clarabel"),
    "gurobi": ("rpsolvers.adapters.gurobi:Gurobi", "gurobipy"),
    "cplex": ("rpsolvers.adapters.cplex:Cplex", "cplex"),
    "scip": ("rpsolvers.adapters.scip:Scip", "pyscipopt"),
}


@dataclass(frozen=True)
class SolverInfo:
    """What is known of one adapter. ``problem`` says why it cannot be used, and is empty if it can."""

    name: str
    version: str = ""
    classes: tuple[str, ...] = ()
    licence: str = ""
    problem: str = ""

    @property
    def available(self) -> bool:
        return not self.problem


def automatic(kind: str) -> str:
    """The licence-free solver for a model class."""
    return {"QP": "clarabel", "MIQP": "scip"}.get(kind, "highs")


def solver_names() -> list[str]:
    """The names of the built-in adapters and of those that other packages register."""
    return list(dict.fromkeys([*BUILT_IN, *_plug_ins()]))


def describe(name: str) -> SolverInfo:
    """Load a solver, and ask for its version and licence."""
    try:
        adapter = adapter_class(name.lower())(Interrupt())
        return SolverInfo(name, adapter.version(), adapter.classes, adapter.licence())
    except SolverError as error:
        return SolverInfo(name, problem=str(error))


def list_solvers() -> list[SolverInfo]:
    """Describe every adapter, installed or not."""
    return [describe(name) for name in solver_names()]


@functools.cache
def adapter_class(name: str) -> type[Adapter]:
    if name in BUILT_IN:
        path, package = BUILT_IN[name]
        try:
            return pkgutil.resolve_name(path)
        except ImportError as error:
            raise MissingSolverError(
                f"The solver {name} is not installed ({error}). Install it with: pip install {package}"
            ) from None
    if name in _plug_ins():
        try:
            return _plug_ins()[name].load()
        except Exception as error:  # somebody else's code
            raise MissingSolverError(
                f"The adapter registered as {name} failed to load ({error}). Reinstall its package."
            ) from None

    from rpsolvers.adapters.pyomo import adapter_for

    adapter = adapter_for(name)
    if adapter is None:
        raise MissingSolverError(
            f"No solver named {name!r} is installed. Choose auto, {', '.join(solver_names())}, "
            "or the Pyomo name of another installed solver."
        )
    return adapter


def _plug_ins() -> dict[str, metadata.EntryPoint]:
    return {entry.name.lower(): entry for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)}
