"""The commands that score pairs with a saved model: `predict` and `evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from competition.cli.options import (
    Columns,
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
    from competition.models.evaluation.thresholds import Threshold
    from competition.serving.evaluation import Evaluation
    from competition.serving.model import Explanation

PUSHES_SHOWN = 5

Prior = Annotated[
    float | None,
    Option(metavar="RATE", help="Your pairs' rate of duplicates.", show_default="as in training"),
]


def predict(
    pairs: Annotated[Path | None, Argument(help="A file of pairs.")] = None,
    pair: Annotated[tuple[str, str] | None, Option(metavar="Q1 Q2", help="One pair.")] = None,
    model: ModelFolder = None,
    output: Annotated[
        Path | None,
        Option(help="The .csv or .parquet file to write.", show_default="standard output"),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(min=0, max=1, help="Add a decision: 1 from this probability up, else 0."),
    ] = None,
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
            "Use either: predict PAIRS [--output FILE], or: predict --pair Q1 Q2 [--explain]."
        )
    with trimmed_imports():
        from competition.models.evaluation.metrics import probability
        from competition.reading.input_files import InputFile
        from competition.reading.pairs import stream_pairs
        from competition.runtime.files import require_output_file, text_output
        from competition.serving.bulk import scored_blocks
        from competition.serving.choice import choose_model
        from competition.serving.scores_file import write_parquet_scores, write_scores

    is_parquet = output and output.suffix.lower() == ".parquet"
    if output:
        require_output_file(output, (".csv", ".parquet"), pairs)
    with prepared(threads, encoding, columns, no_header) as reading:
        loaded = choose_model(model_named(model, out), device, lazy=True)
        shift = loaded.shift_to(prior)
        if pair:
            (chance,) = loaded.predict([pair], prior=prior)
            print(
                f"{chance:.6f}" if threshold is None else f"{chance:.6f},{int(chance >= threshold)}"
            )
            if explain:
                _print_explanation(loaded.explain(*pair, prior=prior))
        elif pairs:
            with scored_blocks(loaded, stream_pairs(InputFile(pairs), reading)) as scored:
                scores = ((ids, probability(logits + shift)) for ids, logits in scored.blocks)
                if output and is_parquet:
                    write_parquet_scores(output, scores, scored.id_type, threshold)
                else:
                    with text_output(output) as file:
                        write_scores(file, scores, threshold=threshold)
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
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    device: Device = "auto",
    threads: Threads = None,
    out: RunsFolder = DEFAULT_OUT,
) -> None:
    """Measure a saved model: log loss, AUC, and precision and recall by threshold."""
    from competition.reading.input_files import InputFile
    from competition.serving.choice import choose_model
    from competition.serving.evaluation import evaluate_source

    with prepared(threads, encoding, columns, no_header) as reading:
        loaded = choose_model(model_named(model, out), device)
        result = evaluate_source(InputFile(pairs), reading, loaded, precision, threshold, prior)
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
    else:
        _print_measures(result)
        _print_thresholds(result, precision)


def _print_measures(result: "Evaluation") -> None:
    from competition.models.evaluation.metrics import RARE

    rate = result.duplicates / result.pairs
    print(f"{result.pairs:,} pairs, {rate:.1%} duplicates. In brackets: 95% intervals.")
    if result.prior is not None:
        print(f"The log loss and each precision are at the {result.prior:.1%} of --prior.")
    print(f"Log loss {result.log_loss}")
    print(f"AUC      {result.auc}")
    if (result.prior or rate) < RARE:
        print(f"Average precision {result.average_precision:.4f}")


def _print_thresholds(result: "Evaluation", precision: float | None) -> None:
    rows = [
        [f"{one.value:.2f}", str(one.precision), str(one.recall), f"{one.called:,}"]
        for one in result.thresholds
    ]
    print_table(["threshold", "precision", "recall", "called"], rows)
    if result.at_threshold:
        _print_threshold(result.at_threshold)
    if not result.for_precision:
        return
    if result.for_precision.shortfall == "too few pairs":
        print(
            f"No threshold can promise a precision of {precision:g}, as there are too few pairs. "
            "Label more, or ask for less. This is the best:"
        )
    elif result.for_precision.shortfall:
        print(f"The model does not reach a precision of {precision:g}. This is its best:")
    _print_threshold(result.for_precision.threshold)


def _print_threshold(one: "Threshold") -> None:
    print(
        f"Threshold {one.value:g} reaches a precision of {one.precision}, at a recall of "
        f"{one.recall}. It calls {one.called:,} pairs, of which {one.right:,} are duplicates."
    )
