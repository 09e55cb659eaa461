"""The commands that score pairs with a saved model: `predict` and `evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from competition.cli.options import (
    Columns,
    CsvOutput,
    Device,
    Encoding,
    ModelFolder,
    NoHeader,
    RunsFolder,
    Threads,
    model_named,
    prepared,
)
from competition.cli.startup import trimmed_imports
from competition.cli.terminal import print_table
from competition.errors import InputError
from competition.options import DEFAULT_OUT, Options
from competition.runtime.log import inform

if TYPE_CHECKING:
    from competition.features.arrays import Array
    from competition.serving.model import Explanation

PUSHES_SHOWN = 5
THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
DECIMALS = 4

Prior = Annotated[
    float | None,
    Option(metavar="RATE", help="Your pairs' rate of duplicates.", show_default="as in training"),
]


def predict(
    pairs: Annotated[Path | None, Argument(help="A file of pairs.")] = None,
    pair: Annotated[tuple[str, str] | None, Option(metavar="Q1 Q2", help="One pair.")] = None,
    model: ModelFolder = None,
    output: CsvOutput = None,
    explain: Annotated[bool, Option("--explain", help="With --pair, show why.")] = False,
    prior: Prior = None,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    device: Device = "auto",
    threads: Threads = None,
    out: RunsFolder = DEFAULT_OUT,
) -> None:
    """Score new pairs with a saved model."""
    if bool(pairs) == bool(pair) or (output and not pairs) or (explain and not pair):
        raise InputError(
            "Use either: predict PAIRS [--output FILE.csv], or: predict --pair Q1 Q2 [--explain]."
        )
    with trimmed_imports():
        from competition.models.evaluation.metrics import probability
        from competition.reading.input_files import InputFile
        from competition.reading.pairs import stream_pairs
        from competition.runtime.files import require_output_file, text_output
        from competition.serving.bulk import scored_blocks
        from competition.serving.choice import choose_model
        from competition.serving.scores_file import write_scores

    if output:
        require_output_file(output, ".csv", pairs)
    with prepared(threads, encoding, columns, no_header) as reading:
        loaded = choose_model(model_named(model, out), device, lazy=True)
        shift = loaded.shift_to(prior)
        if pair:
            print(f"{loaded.predict([pair], prior=prior)[0]:.6f}")
            if explain:
                _print_explanation(loaded.explain(*pair))
        elif pairs:
            blocks = stream_pairs(InputFile(pairs), reading)
            with scored_blocks(loaded, blocks) as scored, text_output(output) as file:
                write_scores(
                    file, ((block.ids, probability(logits + shift)) for block, logits in scored)
                )
    if output:
        inform(f"Wrote the predictions to {output}.")


def _print_explanation(explanation: "Explanation") -> None:
    for title, sign in (("Pushed it up", 1), ("Pushed it down", -1)):
        rows = [
            [one.feature, f"{one.value:.3g}", f"{one.push:+.2f}", one.meaning]
            for one in explanation.contributions
            if one.push * sign > 0
        ]
        print_table([title, "value", "logit", "meaning"], rows[:PUSHES_SHOWN])
    if explanation.alignment:
        rows = [
            [word, partner or "(nothing)", f"{weight:.2f}"]
            for word, partner, weight in explanation.alignment
        ]
        print_table(["Word", "aligned with", "attention"], rows)


def evaluate(
    pairs: Annotated[Path, Argument(help="A file of labelled pairs.")],
    model: ModelFolder = None,
    precision: Annotated[
        float | None, Option(min=0, max=1, help="Find a threshold that reaches this on new pairs.")
    ] = None,
    threshold: Annotated[float | None, Option(min=0, max=1, help="Measure this threshold.")] = None,
    prior: Prior = None,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    device: Device = "auto",
    threads: Threads = None,
    out: RunsFolder = DEFAULT_OUT,
) -> None:
    """Measure a saved model: log loss, AUC, and precision and recall by threshold."""

    from competition.reading.input_files import InputFile
    from competition.serving.bulk import labelled_logits
    from competition.serving.choice import choose_model

    with prepared(threads, encoding, columns, no_header) as reading:
        loaded = choose_model(model_named(model, out), device)
        shift = loaded.shift_to(prior)
        labels, logits = labelled_logits(loaded, InputFile(pairs), reading)
    _print_measures(labels, logits + shift, prior)
    _print_thresholds(labels, logits + shift, prior, threshold, precision)


def _print_measures(labels: "Array", logits: "Array", prior: float | None) -> None:
    from competition.models.evaluation import thresholds
    from competition.models.evaluation.metrics import RARE, measure, row_losses

    print(f"{len(labels):,} pairs, {labels.mean():.1%} duplicates. In brackets: 95% intervals.")
    print(f"Log loss {thresholds.mean_of(row_losses(labels, logits))}")
    print(f"AUC      {thresholds.auc(labels, logits)}")
    if labels.mean() < RARE:
        print(f"Average precision {measure(labels, logits)['average_precision']:.4f}")
    if prior is not None:
        print(f"Each precision below is for pairs with {prior:.1%} duplicates, as --prior says.")


def _print_thresholds(
    labels: "Array",
    logits: "Array",
    prior: float | None,
    threshold: float | None,
    precision: float | None,
) -> None:
    from competition.models.evaluation import thresholds
    from competition.models.evaluation.metrics import probability

    probabilities = probability(logits)
    measured = [thresholds.at_threshold(labels, probabilities, one, prior) for one in THRESHOLDS]
    rows = [
        [f"{one.value:.2f}", str(one.precision), str(one.recall), f"{one.called:,}"]
        for one in measured
    ]
    print_table(["threshold", "precision", "recall", "called"], rows)

    def print_one(one: thresholds.Threshold, shown: str) -> None:
        print(
            f"Threshold {shown} reaches a precision of {one.precision}, at a recall of "
            f"{one.recall}. It calls {one.called:,} pairs, of which {one.right:,} are duplicates."
        )

    if threshold is not None:
        print_one(
            thresholds.at_threshold(labels, probabilities, threshold, prior), f"{threshold:g}"
        )
    if precision is None:
        return
    found = thresholds.threshold_for(precision, labels, probabilities, DECIMALS, prior)
    if isinstance(found, thresholds.Threshold):
        print_one(found, f"{found.value:.{DECIMALS}f}")
    elif found == thresholds.TOO_FEW:
        print(
            f"No threshold can promise a precision of {precision:g}, as there are too few pairs. "
            "Label more, or ask for less."
        )
    else:
        print(f"No threshold reaches a precision of {precision:g}.")
