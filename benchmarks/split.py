"""Rebuild the benchmark's train.csv, test.csv and labels.csv from Kaggle's train.csv."""

import argparse
import csv
from pathlib import Path

import pandas as pd

from competition.errors import InputError
from competition.reading.input_files import InputFile

# The id of each test pair, in order, and then the ids that are unused. Every other is for training.
SPLIT = Path(__file__).with_name("split.csv.gz")
RELEASED_PAIRS = 404_290
QUESTIONS = ["question1", "question2"]
SCORED_PARTS = ["public", "wang"]


def read_release(path: Path, rows: int = RELEASED_PAIRS) -> pd.DataFrame:
    with InputFile(path).unpacked() as plain:
        pairs = pd.read_csv(plain.path, dtype=str, keep_default_na=False)  # a question may be "n/a"
    has_columns = {"id", *QUESTIONS, "is_duplicate"} <= set(pairs)
    if not has_columns or pairs["id"].tolist() != [str(number) for number in range(rows)]:
        raise InputError(
            f"{path}: this is not Kaggle's train.csv, whose labelled pairs have the ids 0 to "
            f"{rows - 1:,}, in order."
        )
    # Eleven of Kaggle's questions hold a line break, and none in the copies that we measured with.
    pairs[QUESTIONS] = pairs[QUESTIONS].replace(r"\r?\n", " ", regex=True)
    return pairs


def write_split(pairs: pd.DataFrame, split: pd.DataFrame, folder: Path) -> None:
    train = pairs.drop(index=split["id"].tolist())
    tested = split[split["part"] != "unused"]
    test = pairs.loc[tested["id"]].reset_index(drop=True).rename_axis("test_id")
    known = pd.concat([train[side] for side in QUESTIONS])
    is_seen = test["question1"].isin(known) | test["question2"].isin(known)
    labels = test.assign(part=tested["part"].to_numpy(), unseen=(~is_seen).astype(int))
    labels = labels.loc[labels["part"].isin(SCORED_PARTS), ["part", "unseen", "is_duplicate"]]

    train.to_csv(folder / "train.csv", index=False, quoting=csv.QUOTE_ALL, lineterminator="\n")
    test[QUESTIONS].to_csv(folder / "test.csv", quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    labels.to_csv(folder / "labels.csv", lineterminator="\n")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("train", type=Path, help="Kaggle's train.csv, or its train.csv.zip")
    options.add_argument("--output", type=Path, required=True, help="a new or empty folder")
    arguments = options.parse_args()
    folder = arguments.output
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        options.error(f"{folder} is not empty, and its files could be lost. Name a new folder.")
    try:
        pairs = read_release(arguments.train)
    except (InputError, ValueError) as error:  # pandas raises the second for what is no CSV
        options.error(str(error))
    folder.mkdir(parents=True, exist_ok=True)
    write_split(pairs, pd.read_csv(SPLIT), folder)
    print(f"Wrote train.csv, test.csv and labels.csv to {folder}.")


if __name__ == "__main__":
    main()
