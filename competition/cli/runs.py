"""The verbs that look at finished runs: `importance`, `compare` and `blend`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from competition.cli.options import (
    Out,
    StackName,
)
from competition.cli.terminal import print_table, results
from competition.errors import InputError
from competition.options import DEFAULT_OUT
from competition.runtime.log import inform

if TYPE_CHECKING:
    from competition.experiments.comparison import SharedRows
    from competition.experiments.history import PastRun

BAR_WIDTH = 10
CHANGES_SHOWN = 5
QUESTION_CHARACTERS = 150


def importance(
    out: Out = DEFAULT_OUT,
    stack: StackName = None,
    by: Annotated[Literal["shap", "gain"], Option(help="What to rank features by.")] = "shap",
    top: Annotated[int, Option(min=1, help="Features to show.")] = 25,
) -> None:
    """Rank the features and families of the finished run in --out."""
    from competition.columns.catalogue import meaning_of
    from competition.experiments.history import last_importance

    name, features, families = last_importance(out, stack)
    rows = [
        [one["family"], *_measures(one), f"{one['permuted']:+.4f}", _bar(one, "permuted", families)]
        for one in families.to_dict("records")
    ]
    print_table(["family", "gain", "|SHAP|", "permuted", ""], rows, f"Families in {name}")
    print("permuted: the rise in log loss when a family's columns are shuffled.\n")
    rows = [
        [
            one["feature"],
            *_measures(one),
            _bar(one, by, features),
            meaning_of(one["feature"], one["family"]),
        ]
        for one in features.nlargest(top, by).to_dict("records")
    ]
    print_table(["feature", "gain", "|SHAP|", "", "meaning"], rows, f"Features in {name}")


def _measures(row: Any) -> list[str]:
    return [f"{row['gain']:.1%}", f"{row['shap']:.3f}"]


def _bar(row: Any, measure: str, table: Any) -> str:
    block = "#" if results.options.ascii_only else "\N{FULL BLOCK}"
    largest = table[measure].max()
    return block * round(BAR_WIDTH * row[measure] / largest) if largest > 0 else ""


def compare(
    names: Annotated[
        list[str] | None, Argument(help="Two runs' names.", show_default="the last two")
    ] = None,
    out: Out = DEFAULT_OUT,
) -> None:
    """Show what differs between two runs, and whether the second is better."""
    from competition.experiments.comparison import differences, loss_changes, shared_rows
    from competition.experiments.history import past_runs

    if len(names or ()) not in (0, 2):
        raise InputError("compare takes two runs' names, or none for the last two.")
    old, new = past_runs(out, names or [])
    shared = shared_rows(old, new)
    if differing := differences(old, new):
        rows = [[key, *map(str, values)] for key, values in differing.items()]
        print_table(["differs", old.name, new.name], rows)
    else:
        print("Nothing differs in the settings, inputs or code.")

    if any(shared.left_out):
        print(
            f"Comparing the {len(shared.labels):,} rows whose id and label agree. That left out "
            f"{shared.left_out[0]:,} of {old.name}'s and {shared.left_out[1]:,} of {new.name}'s."
        )
    changes = loss_changes(old, new, shared)
    rows = [
        [model, f"{change.old_loss:.5f}", f"{change.new_loss:.5f}", str(change)]
        for model, change in changes.items()
    ]
    print_table(["CV log loss", old.name, new.name, "change"], rows)
    model = list(changes)[-1]
    _print_where_changed(old, new, shared, model)
    print(f"By {model}, {new.name} is {changes[model].verdict} {old.name}.")
    _name_leaks([old, new])
    if not shared.have_same_folds:
        print("Their folds differ, which changes the loss by itself.")


def _print_where_changed(old: "PastRun", new: "PastRun", shared: "SharedRows", model: str) -> None:
    from competition.experiments.comparison import where_changed

    slices, pairs = where_changed(shared, model, CHANGES_SHOWN)
    if slices:
        rows = [[name, f"{size:,}", str(change)] for name, size, change in slices]
        print_table(
            ["slice", "pairs", "change"], rows, f"Slices where {model} changed most clearly"
        )
    rows = [
        [
            _printable(one["id"]),
            str(one["is_duplicate"]),
            f"{one['old']:.3f}",
            f"{one['new']:.3f}",
            "\n".join(_printable(one.get(side, "")) for side in ("question1", "question2")),
        ]
        for one in pairs.to_dict("records")
    ]
    if rows:
        title = "Pairs that gained most, and then those that lost most"
        print_table(["id", "label", old.name, new.name, "questions"], rows, title)


def _printable(text: object) -> str:
    """A user's text must not send control codes to the terminal."""
    return "".join(one if one.isprintable() else " " for one in str(text)[:QUESTION_CHARACTERS])


def blend(
    names: Annotated[list[str], Argument(help="Two or more runs' names.")],
    output: Annotated[Path, Option(help="The .csv file to write.")],
    out: Out = DEFAULT_OUT,
) -> None:
    """Mix runs' predictions into one submission."""
    from competition.experiments.comparison import blend_runs
    from competition.experiments.history import past_runs
    from competition.runtime.files import require_output_file, text_output
    from competition.serving.scores_file import write_scores

    require_output_file(output, ".csv")
    runs = past_runs(out, list(dict.fromkeys(names)))
    mixed = blend_runs(runs)
    with text_output(output) as file:
        write_scores(file, [(mixed.test_ids, mixed.probabilities)])

    changes = {run.name: change for run, change in zip(runs, mixed.changes, strict=True)}
    rows = [
        [name, f"{weight:.3f}", f"{changes[name].old_loss:.5f}"]
        for name, weight in zip(changes, mixed.weights, strict=True)
    ]
    best = min(changes, key=lambda name: changes[name].old_loss)
    rows.append(["blend", "", f"{changes[best].new_loss:.5f}"])
    print_table(["run", "weight", "CV log loss"], rows)
    if mixed.weights.max() > 0.9995:
        print(
            f"{runs[mixed.weights.argmax()].name} takes all the weight, so the blend is that run."
        )
    else:
        print(f"The blend is {changes[best].verdict} {best}: {changes[best]}.")
    _name_leaks(runs)
    inform(f"As in {runs[0].name}: {runs[0].metrics['prior']['reason']}")
    inform(f"Wrote {output}.")


def _name_leaks(runs: "list[PastRun]") -> None:
    from competition.kaggle.drift import leak_warning

    for run in runs:
        if leaks := run.metrics.get("likely_leaks"):
            print(leak_warning(leaks, run.name))
