"""The report's charts, each an image inside a URL."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.rcsetup import cycler

from competition.features.arrays import Array
from competition.models.evaluation.metrics import probability
from competition.models.evaluation.thresholds import precision_and_recall

DOTS_AN_INCH = 200  # of rasterised parts
STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=["#2166ac", "#d6604d", "#1b7837", "#762a83", "#b8860b"]),
    "legend.frameon": False,
    "svg.fonttype": "none",
    "text.parse_math": False,  # a user's column name may hold dollar signs
}


def calibration(labels: Array, logits: Mapping[str, Array]) -> str:
    axes = _axes("Calibration", "Predicted probability", "Fraction that are duplicates")
    axes.plot([0, 1], [0, 1], color="#999999", linewidth=1)
    for name, values in logits.items():
        rows = pd.DataFrame({"predicted": probability(values), "label": labels})
        means = rows.groupby((rows["predicted"] * 10).astype(int)).mean()
        axes.plot(means["predicted"], means["label"], marker="o", markersize=4, label=name)
    axes.legend()
    return as_url(axes.figure)


def by_threshold(labels: Array, logits: Array) -> str:
    axes = _axes("text_stack: precision and recall", "Threshold", "With 95% intervals")
    thresholds = np.linspace(0.01, 0.99, 99)
    estimates = precision_and_recall(labels, probability(logits), thresholds)
    for name, estimate in zip(("precision", "recall"), estimates, strict=True):
        (line,) = axes.plot(thresholds, estimate.value, label=name)
        axes.fill_between(
            thresholds, estimate.low, estimate.high, color=line.get_color(), alpha=0.2, lw=0
        )
    axes.legend()
    return as_url(axes.figure)


def network_curves(name: str, training: list[Array], held_out: list[Array]) -> str:
    """A held-out loss that rises while the training loss falls shows overfitting."""
    axes = _axes(f"{name}: loss by epoch", "Epoch", "Log loss")
    epochs = len(held_out[0])
    mean = _mean_of_folds(training)
    # Single batches are too noisy to read, so each point is the mean of a run of them.
    runs = np.array_split(
        np.arange(len(mean)), np.clip(len(mean) // 10, min(epochs, len(mean)), 20)
    )
    middles = [epochs * (run.mean() + 0.5) / len(mean) for run in runs]
    axes.plot(middles, [mean[run].mean() for run in runs], marker=".", label="training")
    axes.plot(np.arange(1, epochs + 1), _mean_of_folds(held_out), marker="o", label="held out")
    axes.legend()
    return as_url(axes.figure)


def booster_curves(stack: str, curves: Mapping[str, list[Array]]) -> str:
    axes = _axes(f"{stack}: held-out loss", "Round", "Log loss")
    for booster, folds in curves.items():
        mean = _mean_of_folds(folds)
        axes.plot(np.arange(1, len(mean) + 1), mean, label=booster)
    axes.legend()
    return as_url(axes.figure)


def _mean_of_folds(curves: list[Array]) -> Array:
    return np.mean([curve[: min(map(len, curves))] for curve in curves], axis=0)


def distribution(name: str, values: Array, labels: Array) -> str:
    axes = _axes(name, "", "Fraction of the class", height=2.4)
    finite = np.isfinite(values)
    values = values[finite].astype(np.float64)
    labels = labels[finite]
    if len(values):
        low, high = np.quantile(values, [0.002, 0.998])
        edges = np.linspace(low, max(high, low + 1e-3), 31)
        for label, legend in enumerate(("different", "duplicate")):
            chosen = values[labels == label].clip(edges[0], edges[-1])
            shares = np.histogram(chosen, edges)[0] / max(len(chosen), 1)
            axes.stairs(shares, edges, fill=True, alpha=0.55, label=legend)
        axes.locator_params(axis="x", nbins=5)
        axes.legend()
    return as_url(axes.figure)


def tuning_history(title: str, trials: pd.DataFrame) -> str:
    axes = _axes(title, "Trial", "Cross-validated log loss")
    complete = trials.dropna(subset="log_loss")
    axes.scatter(complete["trial"], complete["log_loss"], s=16, label="complete")
    best = trials["log_loss"].cummin().ffill()
    axes.step(trials["trial"], best, where="post", color="C1", label="best so far")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.legend()
    return as_url(axes.figure)


def _axes(title: str, x: str, y: str, height: float = 3.2) -> Axes:
    axes = Figure(figsize=(4.4, height), layout="constrained").add_subplot()
    axes.set(title=title, xlabel=x, ylabel=y)
    return axes


def as_url(figure: Figure | SubFigure) -> str:
    image = io.BytesIO()
    figure.figure.savefig(image, format="svg", dpi=DOTS_AN_INCH)
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
