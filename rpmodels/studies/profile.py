"""Performance profiles, after Dolan and Moré."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rpmodels.errors import InputError
from rpmodels.files.destination import replace_file

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000")  # Okabe and Ito's
DASHES = ("-", "--", "-.", ":")


def performance_profile(times: pd.DataFrame) -> pd.DataFrame:
    """The corners of each solver's curve, from a column of times per solver in which unsolved is inf.

    `share` of all the rows were solved within `ratio` times the fastest time in the row.
    """
    ratios = times.div(times.min(axis=1), axis=0)
    curves = []
    for solver in times:
        solved = np.sort(ratios[solver][np.isfinite(ratios[solver])])
        corners = np.union1d(solved, [1.0])
        share = np.searchsorted(solved, corners, side="right") / len(times)
        curves.append(pd.DataFrame({"solver": solver, "ratio": corners, "share": share}))
    return pd.concat(curves, ignore_index=True)


def draw(profile: pd.DataFrame, count: int, path: str | Path | None = None) -> Any:
    """A step curve for each solver, over `count` runs. Higher and further left is better."""
    try:
        from matplotlib.figure import Figure
        from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter
    except ImportError:
        raise InputError("Pictures need matplotlib. Install it with: pip install matplotlib") from None
    figure = Figure(figsize=(6.4, 4), dpi=130, layout="constrained")
    axes = figure.subplots()
    end = max(2.0, profile["ratio"].max() ** 1.06)
    styles = zip(itertools.cycle(COLOURS), itertools.cycle(DASHES))
    for (solver, curve), (colour, dash) in zip(profile.groupby("solver", sort=False), styles, strict=False):
        ratio, share = [*curve["ratio"], end], [*curve["share"], curve["share"].iloc[-1]]
        axes.step(ratio, share, where="post", label=solver, color=colour, linestyle=dash, linewidth=2)
    axes.set_xscale("log", base=2)
    axes.set(xlim=(1, end), ylim=(-0.02, 1.02), title=f"Performance profile, {count} runs per solver")
    axes.set(xlabel="Time, as a multiple of the fastest solver's", ylabel="Runs solved within that time")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}×"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1.0))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    if path is not None:
        replace_file(Path(path), lambda draft: figure.savefig(draft, format=Path(path).suffix[1:] or None))
    return figure
