"""Train-only pairs teach the base models, and reach nothing else."""

import json

import numpy as np
import pandas as pd
import pytest

from competition import InputError, run, tune
from competition.models.base import ngram, transformer
from competition.reading.layout import Reading
from competition.reading.memory import Frame
from competition.reading.pairs import read_pairs
from competition.reading.train_only import read_train_only
from competition.training.added_rows import require_true_parents
from tests.support import SAMPLE, run_options

TRAIN, TEST = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("train", "test"))
QUICK = {"preset": "quick", "vectors": "train", "models": ["ngram"]}


def sharing_a_question(*rows):
    """The ids of the other pairs that hold one of these rows' questions."""
    sides = TRAIN[["question1", "question2"]]
    return set(TRAIN["id"][sides.isin(set(sides.loc[list(rows)].stack())).any(axis=1)]) - {*rows}


def added(*rows):
    return pd.DataFrame(rows, columns=["question1", "question2", "is_duplicate", "parent"])


@pytest.mark.slow
def test_they_change_the_base_models_alone():
    more = TRAIN.assign(question1="so " + TRAIN["question1"], parent=TRAIN["id"])
    plain, taught = (run(TRAIN, TEST, train_only=one, **QUICK) for one in (None, more))
    before, after = plain.features()[0], taught.features()[0]
    from_models = plain.importance.query("family in ('ngram', 'text_stack', 'predicted', 'known')")
    unchanged = before.columns.difference(from_models["feature"])
    assert len(unchanged) > 120
    assert before[unchanged].equals(after[unchanged])
    assert not np.allclose(before["ngram"], after["ngram"])


@pytest.mark.slow
@pytest.mark.parametrize("model", [ngram, transformer])
def test_a_fit_never_learns_from_a_child_or_a_copy_of_a_held_out_pair(
    model, tiny_encoder, monkeypatch
):
    folds = TRAIN.index % 4
    first, second = TRAIN.loc[2, ["question1", "question2"]]
    more = added(
        ("child", "x", 1, "0"),
        ("two parents", "x", 0, "1; 3"),
        (second.upper(), first, 1, ""),
        ("outside", "x", 0, None),
        ("names no parent", TRAIN["question2"][3].lower(), 1, ""),
        ("names too few", TRAIN["question1"][2], 0, "1"),
    )
    learned = []
    fit = model.fit

    def recording(settings, pairs, labels, context):
        texts = set(pairs.texts.take(np.append(pairs.first, pairs.second)).to_pylist())
        learned.append([text in texts for text in more["question1"]])
        return fit(settings, pairs, labels, context)

    monkeypatch.setattr(model, "fit", recording)
    config = {"transformer": {"backbone": tiny_encoder, "folds": 2, "epochs": 1}}
    options = QUICK | {"models": [model.__name__.rpartition(".")[2]], "config": config}
    train = TRAIN.assign(split=folds)[~TRAIN["id"].isin(sharing_a_question(2, 3))]
    run(train, columns="fold=split", train_only=more, **options)
    by_fold = [[0, 1, 1, 1, 1, 1], [1, 0, 1, 1, 1, 0], [1, 1, 0, 1, 1, 0], [1, 0, 1, 1, 0, 1]]
    in_two_fits = [[0, 1, 0, 1, 1, 0], [1, 0, 1, 1, 0, 0]]
    assert learned == (by_fold if model is ngram else in_two_fits)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(("parents", "expected"), [([3, None], [3]), ([[3, 4], []], [3, 4])])
def test_parents_are_read_as_pandas_saves_them(tmp_path, suffix, parents, expected):
    table = added(("a", "b", 1, parents[0]), ("c", "d", 0, parents[1]))
    path = tmp_path / f"more.{suffix}"
    save = {"csv": table.to_csv, "parquet": table.to_parquet}
    save.get(suffix, lambda path: table.to_json(path, orient="records", lines=True))(path)
    train = read_pairs(Frame(TRAIN), Reading(), "train")
    found = read_train_only([path], train, Reading())
    assert (len(found.pairs), found.parents.tolist()) == (2, expected)
    assert set(found.children) == {0}
    sampled = found.within_sample(train, train.take(np.arange(3)))
    assert sampled.pairs.question1.to_pylist() == ["c"]


def a_word_dropped(table, *sides):
    return table.assign(**{side: table[side].str.split(n=1).str[1] for side in sides})


@pytest.mark.slow
def test_rows_with_empty_parents_teach_no_more_than_with_their_true_ones(caplog):
    caplog.set_level("INFO", "competition")
    train = TRAIN.drop_duplicates("question2")
    train = train[~train["question2"].isin(train["question1"])]
    options = QUICK | {"config": {"fold_grouping": "rows"}}
    more = a_word_dropped(train, "question1")
    named, empty = (
        run(train, train_only=more.assign(parent=parent), **options).out_of_fold["ngram"]
        for parent in (train["id"], "")
    )
    assert named.equals(empty)
    assert f"ngram can learn from {len(train) * 2 / 3:.0f} of the {len(train)} added" in caplog.text


def test_parents_that_the_texts_contradict_stop_the_run_and_translated_rows_pass():
    train = read_pairs(Frame(TRAIN), Reading(), "train")

    def check(*tables):
        require_true_parents(read_train_only(tables, train, Reading()), train)

    shuffled = TRAIN.sample(frac=1, random_state=0).reset_index(drop=True)
    sound = a_word_dropped(shuffled, "question1").assign(parent=shuffled["id"])
    translated = sound.assign(question1=sound["question1"].str[::-1], question2="?noitseuq")
    check(sound, translated, sound.assign(parent=""), TEST.assign(is_duplicate=0, parent=""))
    for wrong in (
        sound.assign(parent=sound.index),
        a_word_dropped(sound, "question2").assign(parent=""),
    ):
        with pytest.raises(InputError, match=rf"Line 1 matches the id {shuffled['id'][0]}\."):
            check(translated, translated, wrong)


@pytest.mark.parametrize(("label", "parents"), [(1, range(30)), (None, [0])])
def test_rows_that_no_fit_can_use_stop_the_run(label, parents):
    with pytest.raises(InputError, match="no fit of a base model can learn"):
        run(TRAIN, train_only=added(("a", "b", label, ";".join(map(str, parents)))), **QUICK)


def test_a_missing_or_unknown_parent_is_refused():
    with pytest.raises(InputError, match="`parent` column"):
        run(TRAIN, train_only=TRAIN, **QUICK)
    with pytest.raises(InputError, match="line 2: the parent '9999'"):
        run(TRAIN, train_only=added(("a", "b", 1, 0), ("a", "c", 1, "1;9999")), **QUICK)


@pytest.mark.slow
def test_the_command_line_and_tune_take_them(qqp, tmp_path):
    files = [tmp_path / "one.csv", tmp_path / "two.csv"]
    for path in files:
        TRAIN.assign(question1=path.stem + TRAIN["question1"], parent=TRAIN["id"]).to_csv(path)
    qqp(*run_options(tmp_path, models="ngram", train_only=files[0]), "--train-only", files[1])
    metrics = json.loads((tmp_path / "out/metrics.json").read_bytes())
    assert metrics["inputs"]["train_only"]["rows"] == 2 * len(TRAIN)
    for one in (None, files):
        tune(TRAIN, model="ngram", trials=1, train_only=one, out=tmp_path / "tuned", **QUICK)
    assert len(list(tmp_path.glob("tuned/tuning/*.csv"))) == 2
