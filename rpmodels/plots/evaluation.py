"""A policy with its values."""

from __future__ import annotations

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from rpmodels.mdp.evaluation import Evaluation
from rpmodels.plots.policies import draw_grid, draw_table, how_to_read
from rpmodels.plots.style import BLUE, LOW_TO_HIGH, MANY_POINTS, WALL, dot_size, new_figure, tidy


def draw(result: Evaluation) -> Figure:
    """The values shade the grid, or else stand beside the table of actions."""
    mdp, probabilities = result.mdp, result.policy.at(0)
    step = ", at step 0" * (mdp.horizon is not None)
    figure = new_figure(7.5, 5.5, f"{result.title}{step}: value {result.value:.4g}")
    figure.supxlabel(how_to_read(mdp), fontsize=9, color=WALL)
    if mdp.positions is not None:
        axes = figure.subplots()
        shading = ScalarMappable(Normalize(result.values.min(), result.values.max()), LOW_TO_HIGH)
        figure.colorbar(shading, ax=axes, label="value", shrink=0.8)
        draw_grid(axes, mdp, probabilities, result.values, shading)
        return figure
    left, right = figure.subplots(1, 2)
    draw_table(left, mdp.pairs, probabilities, BLUE)
    count = len(mdp.pairs.states)
    right.scatter(
        result.values[:count], np.arange(count), s=dot_size(count), color=BLUE, rasterized=count > MANY_POINTS
    )
    right.grid(axis="x", alpha=0.3)
    tidy(right, xlabel="value", ylim=left.get_ylim(), yticks=[])
    return figure
