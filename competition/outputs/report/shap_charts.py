"""How a stack's leading features act: a dot for each explained pair.

Both charts are as narrow as a phone. Their margins are fixed, as finding them doubles the time.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from competition.features.arrays import Array
from competition.outputs.report.charts import as_url
from competition.training.importance import Importance

SWARMS_SHOWN, EFFECTS_SHOWN = 8, 4
WIDTH, HEIGHT = 4.0, 4.4  # inches
# From dark to light, so that it reads with any colour blindness. Its lightest end is lost on white.
COLOURS = ListedColormap(colormaps["plasma"](np.linspace(0, 0.87, 64))).with_extremes(bad="#999999")
SWARM_BINS = 60
LONGEST_NAME = 36
DOTS: dict[str, Any] = {"s": 5, "linewidths": 0, "rasterized": True}


def beeswarm(importance: Importance) -> str:
    names = list(importance.features["feature"][:SWARMS_SHOWN])
    effects = importance.effects[names].to_numpy()
    figure = Figure(figsize=(WIDTH, HEIGHT))
    axes = figure.add_axes((0.04, 0.11, 0.92, 0.82))
    axes.axvline(0, color="#cccccc", linewidth=1, zorder=0)
    bins = np.digitize(effects, np.linspace(effects.min(), effects.max(), SWARM_BINS))
    heights = np.column_stack([row + _spread(one) for row, one in enumerate(bins.T)])
    ranks = importance.values[names].rank()
    shades = ((ranks - ranks.min()) / (ranks.max() - ranks.min()).clip(lower=1)).to_numpy()
    dots = axes.scatter(
        effects, heights, c=shades, cmap=COLOURS, vmin=0, vmax=1, plotnonfinite=True, **DOTS
    )
    for row, name in enumerate(names):
        axes.text(0, row - 0.33, name[:LONGEST_NAME], transform=axes.get_yaxis_transform())
    axes.set(
        ylim=(len(names) - 0.6, -0.7),
        yticks=[],
        xlabel="Effect on the logit (right: duplicate)",
    )
    axes.locator_params(axis="x", nbins=5)
    axes.spines["left"].set_visible(False)

    key = figure.add_axes((0.55, 0.955, 0.3, 0.02), xticks=[], yticks=[], frame_on=False)
    key.imshow([np.linspace(0, 1, 64)], cmap=dots.get_cmap(), aspect="auto")
    figure.text(0.53, 0.965, "The feature's value: low", ha="right", va="center")
    figure.text(0.87, 0.965, "high", va="center")
    return as_url(figure)


def _spread(bins: Array) -> Array:
    """Stack each bin's dots on alternate sides of their row, so that thickness shows density."""
    places = pd.Series(bins).groupby(bins).cumcount().to_numpy()
    offsets = (places + 1) // 2 * (-1) ** places
    return np.asarray(0.27 * offsets / max(offsets.max(), 8))


def effects(importance: Importance) -> str:
    """Draw the effect against the feature's value."""
    names = importance.features["feature"][:EFFECTS_SHOWN]
    figure = Figure(figsize=(WIDTH, HEIGHT))
    grid = figure.add_gridspec(
        2, 2, left=0.15, right=0.98, bottom=0.11, top=0.94, wspace=0.35, hspace=0.4
    )
    for place, name in enumerate(names):
        axes = figure.add_subplot(grid[place])
        axes.axhline(0, color="#cccccc", linewidth=1, zorder=0)
        axes.scatter(importance.values[name], importance.effects[name], alpha=0.5, **DOTS)
        axes.set_title(name[:LONGEST_NAME], fontsize=min(10, 200 / len(name[:LONGEST_NAME])), y=1)
        axes.locator_params(nbins=3)
    figure.supxlabel("The feature's value", fontsize=10)
    figure.supylabel("Effect on the logit", fontsize=10)
    return as_url(figure)
