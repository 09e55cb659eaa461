"""The commands that look at finished runs: `runs`, `importance`, `compare` and `blend`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from competition.cli.options import RunsFolder, StackName, TrustExtra
from competition.cli.terminal import decimals, print_table, results
from competition.errors import InputError
from competition.options import DEFAULT_OUT
from competition.runtime.log import inform

BAR_WIDTH = 10
QUESTION_CHARACTERS = 150


def runs(out: RunsFolder = DEFAULT_OUT) -> None:
    """Rank the runs in history/ by their cross-validated loss."""
    from competition.experiments import leaderboard

    for _, group in leaderboard.runs(out=out).groupby("group"):
        records = group.to_dict("records")
        rows = [
            {
                "run": f"{'leak?' if one['likely_leak'] else one['rank']} {one['name']}",
                "CV log loss": decimals(one["log_loss"], 5),
                "from the best": _from_the_best(one),
                "test log loss": decimals(one["test_log_loss"], 5),
                "minutes": decimals(one["minutes"], 1),
                "changed": _printable(one["changed"]),
            }
            for one in records
        ]
        headings = [name for name in rows[0] if any(row[name] for row in rows)]
        first = records[0]
        title = f"{first['model']} on {first['pairs']:,} training pairs"
        title += f", with {first['differs']}" if first["differs"] else ""
        print_table(headings, ([row[name] for name in headings] for row in rows), title)
        if group["test_pairs"][group["test_log_loss"].notna()].nunique(dropna=False) > 1:
            print("The test losses leave out different pairs, so they are not comparable.")
        for warning in group["likely_leak"][group["likely_leak"] != ""]:
            print(warning)
        for lacks, names in group[group["lacks"] != ""].groupby("lacks")["name"]:
            print(f"No {lacks} kept for: {', '.join(names)}.")


def _from_the_best(run: Any) -> str:
    if run["likely_leak"]:
        return ""
    return "best" if run["rank"] == 1 else _change(run["difference"], run["error"])


def importance(
    run: Annotated[
        Path | None, Argument(help="A run's name or folder.", show_default="the last")
    ] = None,
    out: RunsFolder = DEFAULT_OUT,
    stack: StackName = None,
    by: Annotated[Literal["shap", "gain"], Option(help="What to rank features by.")] = "shap",
    top: Annotated[int, Option(min=1, help="Features to show.")] = 25,
) -> None:
    """Rank the features and families of a finished run."""
    from competition.outputs.history import find_run, read_importance

    name, families, features = read_importance(find_run(out, run).folder if run else out, stack)
    rows = [
        [
            _printable(one["family"]),
            *_measures(one),
            _permuted(one),
            _bar(one, "permuted", families),
            one.get("meaning", ""),
        ]
        for one in families.to_dict("records")
    ]
    print_table(
        ["family", "gain", "|SHAP|", "permuted", "", "meaning"], rows, f"Families in {name}"
    )
    print("permuted: the rise in log loss when a family's columns are shuffled.")
    if "is_clear" in families:  # earlier releases kept no errors
        print("±: its standard error over the folds. ~: it cannot be told from zero.")
    print()
    if features is None:
        print("This run is from an earlier release, which kept no importances of single features.")
        return
    rows = [
        [_printable(one["feature"]), *_measures(one), _bar(one, by, features), one["meaning"]]
        for one in features.nlargest(top, by).to_dict("records")
    ]
    print_table(["feature", "gain", "|SHAP|", "", "meaning"], rows, f"Features in {name}")


def _permuted(family: Any) -> str:
    if "is_clear" not in family:
        return f"{family['permuted']:+.4f}"
    mark = "" if family["is_clear"] else " ~"
    return f"{family['permuted']:+.4f} ± {family['permuted_error']:.4f}{mark}"


def _measures(row: Any) -> list[str]:
    return [f"{row['gain']:.1%}", f"{row['shap']:.3f}"]


def _bar(row: Any, measure: str, table: Any) -> str:
    block = "#" if results.options.ascii_only else "\N{FULL BLOCK}"
    largest = table[measure].max()
    return block * round(BAR_WIDTH * row[measure] / largest) if largest > 0 else ""


def compare(
    names: Annotated[
        list[str] | None, Argument(help="Two runs' names or folders.", show_default="the last two")
    ] = None,
    out: RunsFolder = DEFAULT_OUT,
) -> None:
    """Show what differs between two runs, and whether the second is better."""
    from competition.experiments import comparison

    if len(names or ()) not in (0, 2):
        raise InputError("compare takes two runs' names, or none for the last two.")
    table = comparison.compare(*names or (), out=out)
    found = table.attrs
    old, new = found["runs"]
    if found["differences"]:
        rows = [[key, *map(_printable, values)] for key, values in found["differences"].items()]
        print_table(["differs", old, new], rows)
    else:
        print("Nothing differs in the settings, inputs or code.")

    rows = [
        [
            one["model"],
            decimals(one["old_loss"], 5),
            decimals(one["new_loss"], 5),
            _change(one["change"], one["error"]),
        ]
        for one in table.reset_index().to_dict("records")
    ]
    print_table(["CV log loss", old, new, "change"], rows)
    tested = table.reindex(columns=["old_test_loss", "new_test_loss"]).dropna(how="all")
    if len(tested):
        rows = [
            [str(name), *(decimals(loss, 5) for loss in one)] for name, one in tested.iterrows()
        ]
        print_table(["test log loss", old, new], rows)
    rows = [
        [one["slice"], f"{one['pairs']:,}", _change(one["change"], one["error"])]
        for one in found["slices"]
    ]
    if rows:
        title = f"Slices where {table.index[-1]} changed most clearly"
        print_table(["slice", "pairs", "change"], rows, title)
    rows = [
        [
            _printable(one["id"]),
            str(one["is_duplicate"]),
            decimals(one["old"], 3),
            decimals(one["new"], 3),
            "\n".join(_printable(one.get(side, "")) for side in ("question1", "question2")),
        ]
        for one in found["pairs"]
    ]
    if rows:
        title = "Pairs that gained most, and then those that lost most"
        print_table(["id", "label", old, new, "questions"], rows, title)
    print(found["verdict"], *found["notes"], sep="\n")


def _change(change: float, error: float) -> str:
    return f"{change:+.5f} ± {error:.5f}"


def _printable(text: object) -> str:
    """A user's text must not send control codes to the terminal."""
    return "".join(one if one.isprintable() else " " for one in str(text)[:QUESTION_CHARACTERS])


def blend(
    names: Annotated[list[str], Argument(help="The runs' names or folders.")],
    output: Annotated[Path, Option(help="The .csv file to write.")],
    extra: Annotated[
        list[Path] | None,
        Option(metavar="OUT_OF_FOLD TEST", help="Your own model's probabilities. Repeatable."),
    ] = None,
    trust_extra: TrustExtra = False,
    out: RunsFolder = DEFAULT_OUT,
) -> None:
    """Mix runs' predictions, and your own, into one submission."""
    from competition.experiments import blending

    table = blending.blend(names, output=output, extra=extra, trust_extra=trust_extra, out=out)
    rows = [
        [_printable(name), decimals(one["weight"], 3), decimals(one["log_loss"], 5)]
        for name, one in table.iterrows()
    ]
    print_table(["member", "weight", "CV log loss"], rows)
    print(table.attrs["verdict"], *table.attrs["notes"], sep="\n")
    inform(f"Wrote {output}.")
