"""The starter, training from it, and what `dedupe` says about each merge."""

import json
import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from competition import Index, InputError, Model, dedupe, run, train
from competition.deduplication import links
from competition.reading.input_files import InputFile
from competition.reading.layout import Reading
from competition.reading.pairs import read_pairs
from competition.serving import starter, starter_fit
from tests.support import SAMPLE, TINY, read_csv, run_options, sample_rows, write_csv

PAIRS = [tuple(row[1:3]) for row in sample_rows("test")[1:]]
QUESTIONS = sorted({text for row in sample_rows()[1:] for text in row[1:3]})
SUBJECTS = [
    "Why do cats purr?",
    "Where is the moon?",
    "Who made cheese?",
    "Is light fast?",
    "Can birds sleep?",
]
OPENING = "how do i learn what the best way to get a good car is and " * 9


def test_the_starter_is_its_regression_and_survives_saving(tiny_starter):
    explained = tiny_starter.explain(*PAIRS[0])
    values = {one.feature: one.value for one in explained.contributions}
    expected = expit(20 * values.pop("starter_cosine") + 0.01 * sum(values.values()) - 17)
    assert len(values) == 10
    assert tiny_starter.predict([PAIRS[0], PAIRS[0][::-1]]) == pytest.approx(
        [expected] * 2, abs=1e-4
    )
    Index.build(SUBJECTS, output="index")
    (match,) = Index.load("index").search(["Why do dogs purr?"], top=1)[0]
    pair = ("Why do dogs purr?", SUBJECTS[0])
    assert (match.question, match.probability) == (
        pair[1],
        pytest.approx(tiny_starter.predict([pair])[0], abs=1e-3),
    )


def test_refitting_gives_coefficients_that_fit_the_pairs(tiny_starter):
    pairs = read_pairs(InputFile(SAMPLE / "train.csv"), Reading(), "train")
    fitted = starter_fit.fit_coefficients(pairs)
    starter.COEFFICIENTS.write_text(json.dumps(fitted | {"least_cosine": -1}))
    probabilities = Model.starter().predict(pd.read_csv(SAMPLE / "train.csv"))
    assert probabilities.mean() == pytest.approx(pairs.labels.mean(), abs=0.005)
    assert probabilities[pairs.labels == 1].mean() > probabilities[pairs.labels == 0].mean()


@pytest.mark.slow
def test_which_model_a_command_uses(qqp, tiny_starter, finished, model):
    def used(*options):
        return qqp("predict", "--pair", "a", "b", *options).err

    assert "Using the starter" in used()
    shutil.copytree(finished / "out", "submissions")
    assert "Using the starter" in used(), "the sample's model is no default"
    assert "Using the model in" in used("--model", "submissions/model")
    train([row[1:] for row in sample_rows()[1:60]], config=TINY, vectors="train", models=[]).save(
        "submissions/model"
    )
    assert "Using the model in" in used()
    assert "Using the starter" in used("--model", "starter")


def test_offline_the_message_says_what_to_fetch():
    with pytest.raises(InputError, match=r"all-MiniLM-L6-v2 and cross-encoder/nli-deberta"):
        Model.starter()


@pytest.mark.slow
def test_few_labels_move_a_model_only_a_little_from_the_starter(tiny_starter):
    config = tomllib.loads(TINY.read_text())
    noise = np.random.default_rng(0).integers(2, size=60)
    rows = [(*row[1:3], label) for row, label in zip(sample_rows()[1:], noise, strict=False)]
    trained = train(rows, config=config, vectors="train", models=["ngram"])
    trained.save("model")
    before, after = (logit(one.predict(PAIRS)) for one in (tiny_starter, Model.load("model")))
    assert np.corrcoef(before, after)[0, 1] > 0.9
    assert "entailment_min" in [one.feature for one in trained.explain("a", "b").contributions]


@pytest.mark.slow
def test_a_users_column_may_be_called_starter():
    table, test = pd.read_csv(SAMPLE / "train.csv"), pd.read_csv(SAMPLE / "test.csv")

    def submitted(name):
        extra = [pd.DataFrame({"id": ids, name: ids % 3}) for ids in (table["id"], test["test_id"])]
        options = {"config": TINY, "vectors": "train", "models": []}
        return run(table, test, extra=extra, **options).submission["is_duplicate"].tolist()

    assert submitted("starter") == pytest.approx(submitted("mine"))


def test_naming_the_models_own_retriever_changes_nothing(tiny_starter, tiny_encoder):
    assert dedupe(QUESTIONS[:80], retriever=tiny_encoder).equals(dedupe(QUESTIONS[:80]))


@pytest.mark.parametrize("few_links", [0, 2000])
def test_each_dropped_row_names_its_match_and_their_probability(
    tiny_starter, monkeypatch, few_links
):
    monkeypatch.setattr(links, "FEW_LINKS", few_links)
    rows = dedupe(QUESTIONS[:120], threshold=0.1)
    dropped, kept = rows[~rows["keep"]], rows[rows["keep"]].set_index("group")
    assert len(dropped) > 3
    assert dropped["match"].tolist() == kept["question"][dropped["group"]].tolist()
    expected = tiny_starter.predict(zip(dropped["question"], dropped["match"], strict=True))
    assert dropped["probability"].to_numpy() == pytest.approx(expected, abs=2e-3)
    assert set(kept["match"]) == {""}


@pytest.mark.slow
def test_a_review_file_keeps_its_answers_and_trains(qqp, tiny_starter, tmp_path):
    (tmp_path / "q.txt").write_text("\n".join(QUESTIONS), "utf-8")
    command = ["dedupe", "q.txt", "--review", "review.csv", "--retrieval", "bm25"]
    qqp(*command)
    header, *asked = read_csv("review.csv")
    assert (header, len(asked), {row[2] for row in asked}) == (
        ["question1", "question2", "is_duplicate"],
        100,
        {""},
    )
    answered = [[*row[:2], "yes" if n % 2 else "0", "note"] for n, row in enumerate(asked[:12])]
    write_csv(
        "review.csv",
        [[*header, "why"], *answered, *([*row, ""] for row in asked[12:])],
        delimiter=";",
    )
    qqp(*command)
    rows = pd.read_csv("review.csv", sep=";", dtype=str).fillna("").to_numpy().tolist()
    assert rows[:12] == answered
    assert len({frozenset(row[:2]) for row in rows}) == len(rows) == 112
    said = qqp(*run_options(tmp_path, data=None, train="review.csv", models="ngram")).err
    assert "left out 100 pair(s) with no label" in said
    assert (
        "no question1"
        in qqp("dedupe", "q.txt", "--review", write_csv("notes.csv", [["mine"]]), status=2).err
    )


@pytest.mark.parametrize(
    "ticket",
    [f"{OPENING}so. {{}}", "{} Thanks for all the help with the car. Best of the day, the team."],
)
def test_boilerplate_is_no_evidence(tiny_starter, ticket):
    tickets = [ticket.format(subject) for subject in SUBJECTS]
    assert dedupe(tickets)["keep"].all()
    index = Index.build(tickets[:2])
    index.add(tickets[2:])  # only now do enough rows repeat it
    best, second = (
        index.search([tickets[1]], top=5)[0][0],
        index.search([ticket.format("Is tea good?")])[0],
    )
    assert (best.question, best.probability > 0.9) == (tickets[1], True)
    assert all(one.probability < 0.5 for one in second)
