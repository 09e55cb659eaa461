"""`report.html`: one file that opens offline."""

import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd

from competition.columns.catalogue import meaning_of
from competition.experiments import audit
from competition.experiments.analysis import loss_by_slice, mistakes
from competition.experiments.outcome import Outcome
from competition.experiments.report import charts
from competition.experiments.report.marks import marked
from competition.experiments.tuning.outputs import read_histories
from competition.kaggle.drift import leak_warning

FEATURES_SHOWN = 15
DISTRIBUTIONS_SHOWN = 5
SHIFTS_SHOWN = 10
ROWS_OF_A_REASON = 500


def render_report(outcome: Outcome, metrics: dict[str, Any], out: Path) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    with matplotlib.rc_context(charts.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        return environment.get_template("report.html.jinja").render(
            metrics=metrics,
            spreads={
                name: np.std(one["fold_log_losses"], ddof=1)
                for name, one in (outcome.judgement.baselines | outcome.scores).items()
            },
            beats_baselines=outcome.judgement.beats_all,
            contradictions=audit.MEANINGS,
            importance={
                name: result.features.head(FEATURES_SHOWN).to_dict("records")
                for name, result in outcome.stacks.items()
            },
            calibration=charts.calibration(
                outcome.inputs.train.labels,
                {name: outcome.out_of_fold[name] for name in outcome.stacks},
            ),
            by_threshold=charts.by_threshold(
                outcome.inputs.train.labels, outcome.text.stack.out_of_fold
            ),
            curves=_learning_curves(outcome),
            correlation=pd.DataFrame(
                {name: outcome.out_of_fold[name] for name in outcome.text.inputs.base_models}
            ).corr(),
            distributions=_distributions(outcome),
            shifts=list(metrics["shifts"].items())[:SHIFTS_SHOWN],
            leak_warning=leak_warning(metrics["likely_leaks"], "this run"),
            slices=loss_by_slice(outcome),
            mistakes=_mistakes(outcome),
            studies=[
                (
                    title,
                    trials["state"].value_counts().to_dict(),
                    charts.tuning_history(title, trials),
                )
                for title, trials in read_histories(out).items()
            ],
        )


def _learning_curves(outcome: Outcome) -> list[str]:
    images = [
        charts.network_curves(name, result.training_curves, result.held_out_curves)
        for name, result in outcome.text.inputs.base_models.items()
        if result.held_out_curves
    ]
    return images + [
        charts.booster_curves(name, result.curves) for name, result in outcome.stacks.items()
    ]


def _distributions(outcome: Outcome) -> list[tuple[str, str, str]]:
    """Each shown feature's name, meaning and chart."""
    data = outcome.last_stack.data
    ranked = outcome.last_stack.features.set_index("feature")
    # The models' logits would only repeat the scores, and one family's features look alike.
    leading = ranked[~ranked.index.isin(list(outcome.scores))].drop_duplicates("family")
    columns = data.columns()
    labels = data.labels[: data.labelled_count]
    return [
        (
            name,
            meaning_of(name, ranked["family"].get(name, "")),
            charts.distribution(name, columns[name][: data.labelled_count], labels),
        )
        for name in dict.fromkeys(["overlap_score", *leading.index[:DISTRIBUTIONS_SHOWN]])
    ]


def _mistakes(outcome: Outcome) -> list[dict[Any, Any]]:
    table = mistakes(outcome)
    rows = table.groupby("reason").head(ROWS_OF_A_REASON).to_dict("records")
    return [row | {"marked": marked(row["question1"], row["question2"])} for row in rows]
