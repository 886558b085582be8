"""The two bounds of an exact run, over time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rpmodels.plots.style import GREEN, INK, say, tidy
from rpmodels.results import Bounds


def draw_bounds(axes: Axes, history: Sequence[Bounds], unit: str = "score") -> None:
    """Each bound holds from its moment on. The best possible guarantee lies in the band between them."""
    axes.set_title("Proved bounds over time", fontsize=11)
    moments = np.array(history, dtype=np.float64).reshape(-1, 3)
    seconds, guarantee, upper_bound = np.where(np.isfinite(moments), moments, np.nan).T
    if np.isnan(guarantee).all() and np.isnan(upper_bound).all():
        say(axes, "No bound is finite.")
        return
    axes.fill_between(seconds, guarantee, upper_bound, step="post", color=GREEN, alpha=0.12, linewidth=0)
    for name, values, colour, dashes in [
        ("upper bound", upper_bound, INK, "--"),
        ("guarantee", guarantee, GREEN, "-"),
    ]:
        last = "none" if np.isnan(values[-1]) else f"{values[-1]:.5g}"
        look: dict[str, Any] = {
            "color": colour,
            "linestyle": dashes,
            "marker": "o",
            "markersize": 4,
            "markevery": [-1],
        }
        axes.step(seconds, values, where="post", label=f"{name}: {last}", **look)
    tidy(axes, xlabel="seconds", ylabel=unit)
    axes.set_xlim(left=0)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, frameon=False, fontsize=9)
