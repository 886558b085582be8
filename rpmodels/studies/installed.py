"""`solvers`: what is installed."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import rpsolvers
from rpmodels.results import Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Solvers(Result):
    """Each solver's version, model classes and licence limit, or why it cannot be used."""

    solvers: tuple[rpsolvers.SolverInfo, ...]

    @property
    def title(self) -> str:
        return "Solvers"

    def summary(self) -> dict[str, Any]:
        return {"solvers": {info.name: asdict(info) | {"available": info.available} for info in self.solvers}}

    def preview(self) -> pd.DataFrame:
        import pandas as pd

        rows = [
            (info.name, info.version, " ".join(info.classes), info.licence)
            for info in self.solvers
            if info.available
        ]
        return pd.DataFrame(rows, columns=["solver", "version", "classes", "licence"])

    def notes(self) -> list[str]:
        automatic = "The default, --solver auto, takes the fastest route that needs no licence."
        return [*(info.problem for info in self.solvers if not info.available), automatic]


def solvers(*names: str) -> Solvers:
    """Describe the named solvers, or all that have an adapter."""
    return Solvers(tuple(map(rpsolvers.describe, names or rpsolvers.solver_names())))
