"""`report.html`: one file that opens offline."""

import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd

from competition.columns.descriptions import describe
from competition.models.evaluation.metrics import probability, second_measure
from competition.models.evaluation.thresholds import Choice, threshold_for
from competition.outputs import audit
from competition.outputs.analysis import MISTAKES_KEPT, loss_by_slice, ranked_mistakes
from competition.outputs.outcome import Outcome
from competition.outputs.report import charts, shap_charts
from competition.outputs.report.marks import marked
from competition.outputs.report.studies import read_histories
from competition.runtime.pages import render_page

FEATURES_SHOWN = 15
DISTRIBUTIONS_SHOWN = 5
DRIFTS_SHOWN = 10
ROWS_OF_A_REASON, PARTNERS_SHOWN = 500, 3
PRECISIONS = (0.8, 0.9, 0.95, 0.99)


def render_report(outcome: Outcome, metrics: dict[str, Any], out: Path) -> str:
    labels = outcome.inputs.train.labels
    scores = outcome.judgement.baselines | outcome.scores
    base_models = {name: outcome.out_of_fold[name] for name in outcome.text.first_level.base_models}
    ranked = ranked_mistakes(outcome)
    with matplotlib.rc_context(charts.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        return render_page(
            Path(__file__).with_name("report.html.jinja"),
            metrics=metrics,
            scores=scores,
            best=min(reversed(scores), key=lambda name: scores[name]["log_loss"]),
            describe=describe,
            second_measure=second_measure(labels),
            spreads={name: np.std(one["fold_log_losses"], ddof=1) for name, one in scores.items()},
            beats_baselines=outcome.judgement.beats_all,
            warnings=outcome.warnings,
            importance={
                name: result.importance.features.head(FEATURES_SHOWN).to_dict("records")
                for name, result in outcome.stacks.items()
            },
            beeswarms={
                name: shap_charts.beeswarm(one.importance) for name, one in outcome.stacks.items()
            },
            effects={
                name: shap_charts.effects(one.importance) for name, one in outcome.stacks.items()
            },
            effects_shown=shap_charts.EFFECTS_SHOWN,
            thresholds=_thresholds(outcome),
            calibration=charts.calibration(
                labels, {name: outcome.out_of_fold[name] for name in outcome.stacks}
            ),
            by_threshold=charts.by_threshold(labels, outcome.text.stack.out_of_fold),
            curves=_learning_curves(outcome),
            correlation=pd.DataFrame(base_models).corr(),
            distributions=_distributions(outcome),
            drift=list(metrics["shifts"].items())[:DRIFTS_SHOWN],
            slices=loss_by_slice(outcome),
            contradictions=audit.MEANINGS,
            mistakes=_mistakes(
                outcome, _shown_once(ranked).groupby("reason").head(ROWS_OF_A_REASON)
            ),
            listed_count=len(ranked),
            wrong_count=int(((outcome.last_stack.out_of_fold > 0) != labels).sum()),
            mistakes_kept=MISTAKES_KEPT,
            studies=[
                (
                    title,
                    trials["state"].value_counts().to_dict(),
                    charts.tuning_history(title, trials),
                )
                for title, trials in read_histories(out).items()
            ],
        )


def _thresholds(outcome: Outcome) -> dict[str, dict[float, Choice]]:
    labels = outcome.inputs.train.labels
    return {
        name: {
            precision: threshold_for(precision, labels, probability(stack.out_of_fold), decimals=3)
            for precision in PRECISIONS
        }
        for name, stack in outcome.stacks.items()
    }


def _learning_curves(outcome: Outcome) -> list[str]:
    images = [
        charts.network_curves(name, result.training_curves, result.held_out_curves)
        for name, result in outcome.text.first_level.base_models.items()
        if result.held_out_curves
    ]
    return images + [
        charts.booster_curves(name, result.curves) for name, result in outcome.stacks.items()
    ]


def _distributions(outcome: Outcome) -> list[tuple[str, str, str]]:
    """Each shown feature's name, meaning and chart."""
    data = outcome.last_stack.data
    ranked = outcome.last_stack.importance.features.set_index("feature")
    # The models' logits would only repeat the scores, and one family's features look alike.
    leading = ranked[~ranked.index.isin(list(outcome.scores))].drop_duplicates("family")
    columns = data.columns()
    labels = data.labels[: data.labelled_count]
    return [
        (
            name,
            ranked["meaning"].get(name, ""),
            charts.distribution(name, columns[name][: data.labelled_count], labels),
        )
        for name in dict.fromkeys(["overlap_score", *leading.index[:DISTRIBUTIONS_SHOWN]])
    ]


def _shown_once(ranked: pd.DataFrame) -> pd.DataFrame:
    """Leave out a row that already stands below a likelier culprit with which it is at odds."""
    shown_with: set[tuple[int, int]] = set()
    is_new = []
    for row, others in zip(ranked["row"], ranked["others"], strict=True):
        is_new.append(not any((other, row) in shown_with for other in others))
        if is_new[-1]:
            shown_with.update((row, other) for other in others[:PARTNERS_SHOWN])
    return ranked[np.array(is_new, bool)]


def _mistakes(outcome: Outcome, ranked: pd.DataFrame) -> list[dict[str, Any]]:
    train = outcome.inputs.train
    chances = {name: probability(stack.out_of_fold) for name, stack in outcome.stacks.items()}

    def described(row: int) -> dict[str, Any]:
        return {
            "id": train.ids[row].as_py(),
            "label": train.labels[row],
            "marked": marked(train.question1[row].as_py(), train.question2[row].as_py()),
            "chances": {name: values[row] for name, values in chances.items()},
        }

    return [
        described(row)
        | {"reason": reason, "partners": [described(one) for one in others[:PARTNERS_SHOWN]]}
        | {"further_partners": max(len(others) - PARTNERS_SHOWN, 0)}
        for row, reason, others in zip(
            ranked["row"], ranked["reason"], ranked["others"], strict=True
        )
    ]
