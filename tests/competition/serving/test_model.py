"""`predict`, `index` and `search`, from the command line and from Python."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from competition import Index, InputError, Model
from competition.serving import model_files
from tests.support import (
    ROOT,
    SAMPLE,
    contents,
    read_csv,
    sample_rows,
    start,
    wait_until,
    write_csv,
)

PAIRS = [(row[1], row[2]) for row in sample_rows("test")[1:]]
QUESTIONS = sorted({question for row in sample_rows()[1:] for question in row[1:3]})
STORED = ROOT / "tests" / "stored"


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished / "out" / "model", tmp_path / "moved")


def test_predict_matches_the_run_in_either_order(qqp, finished, folder, tmp_path):
    qqp("predict", SAMPLE / "test.csv", "--model", folder, "--output", tmp_path / "p.csv")
    written = pd.read_csv(tmp_path / "p.csv")
    in_run = pd.read_parquet(finished / "out" / "test_predictions.parquet")
    assert written["test_id"].equals(in_run["test_id"])
    assert written["is_duplicate"].to_numpy() == pytest.approx(in_run["text_stack"], abs=1e-5)
    model = Model.load(folder)
    assert np.array_equal(model.predict(PAIRS), model.predict(pair[::-1] for pair in PAIRS))
    alone = float(qqp("predict", "--pair", *PAIRS[3], "--model", folder).out)
    assert alone == pytest.approx(in_run["text_stack"][3], abs=1e-5)


def test_easy_cases(folder):
    model, questions = Model.load(folder), [first for first, _ in PAIRS]
    assert model.predict(zip(questions, questions, strict=True)).min() > 0.5
    assert np.median(model.predict(zip(questions, np.roll(questions, 25), strict=True))) < 0.1
    assert model.predict([]).shape == (0,)
    assert 0 < model.predict([("", "")])[0] < 1


@pytest.mark.parametrize(
    "pair", [("Why is [red] ice cold?", "Why?"), ("Why?", "Is ice cold?"), ("", "a"), ("a", "")]
)
def test_an_explanation_adds_up_and_follows_the_first_question(qqp, folder, pair):
    model = Model.load(folder)
    explanation = model.explain(*pair)
    total = explanation.base_logit + sum(one.push for one in explanation.contributions)
    assert expit(total) == pytest.approx(model.predict([pair])[0], abs=1e-4)
    assert "".join(one.word for one in explanation.alignment) == pair[0].lower().replace(" ", "")
    assert all(
        one.partner is None or one.partner in pair[1].lower() for one in explanation.alignment
    )
    shown = qqp("predict", "--pair", *pair, "--model", folder, "--explain").out
    assert explanation.contributions[0].feature[:10] in shown


@pytest.mark.parametrize(
    "pairs",
    [
        ["ab"],
        [("a", None)],
        [("a", 1)],
        [("a", "b", "c")],
        [("a", "\ud800")],
        [("a", "b" * 250_001)],
    ],
)
def test_bad_pairs_from_python(finished, pairs):
    with pytest.raises(InputError):
        Model.load(finished / "out" / "model").predict(pairs)


def test_any_damaged_file_is_named(folder):
    for path in list(folder.iterdir()):
        assert path.suffix in (".json", ".safetensors", ".txt", ".ubj")
        content = path.read_bytes()
        path.write_bytes(content.replace(b"0", b"1", 1))
        with pytest.raises(InputError, match=f"{path.name}.*damaged"):
            Model.load(folder)
        path.write_bytes(content)


def test_a_newer_or_missing_model(qqp, folder):
    manifest = json.loads((folder / "model.json").read_bytes())
    (folder / "model.json").write_text(json.dumps(manifest | {"format": 99}))
    assert "Upgrade" in qqp("predict", "--pair", "a", "b", "--model", folder, status=2).err
    assert (
        "no model here"
        in qqp("predict", "--pair", "a", "b", "--model", folder.parent, status=2).err
    )


def test_another_stemmer_is_reported(folder, monkeypatch, caplog):
    Model.load(folder)
    assert not caplog.text
    monkeypatch.setattr(model_files, "_stemmer", lambda: "9.9")
    Model.load(folder)
    assert "trained with PyStemmer 3.1" in caplog.text


def test_predict_never_spoils_a_file(qqp, folder, tmp_path):
    pairs = write_csv(tmp_path / "pairs.csv", [*sample_rows("test"), ["50", "torn"]])
    (tmp_path / "p.csv").write_text("earlier")
    assert (
        "line 52"
        in qqp("predict", pairs, "--model", folder, "--output", tmp_path / "p.csv", status=2).err
    )
    assert (tmp_path / "p.csv").read_text() == "earlier"
    assert (
        "replace an input"
        in qqp("predict", pairs, "--model", folder, "--output", pairs, status=2).err
    )


def test_index_and_search(qqp, folder, tmp_path):
    rows = [
        ["id", "question"],
        *([f"0{n}", text] for n, text in enumerate([*QUESTIONS, "=2+2 is what?"])),
    ]
    index, output = tmp_path / "index", tmp_path / "found.csv"
    qqp("index", write_csv(tmp_path / "all.csv", rows), "--model", folder, "--output", index)
    model = Model.load(folder)
    shutil.rmtree(folder)
    (tmp_path / "queries.txt").write_text(f"{QUESTIONS[5]}\n=2+2 is what?\n", "utf-8")
    qqp("search", "--queries", tmp_path / "queries.txt", "--index", index, "--output", output)
    header, *found = read_csv(output)
    assert header == ["query", "rank", "question", "probability", "question_id"]
    assert [int(row[1]) for row in found] == [*range(1, 11)] * 2
    assert (found[0][2], found[0][4]) == (QUESTIONS[5], "05")
    assert found[10][0] == found[10][2] == "'=2+2 is what?"
    expected = model.predict((row[0], row[2]) for row in found[:10])
    assert [float(row[3]) for row in found[:10]] == pytest.approx(expected, abs=1e-5)
    assert len(qqp("search", "how", "--index", index, "--top", 3).out.splitlines()) == 4
    assert len(qqp("search", "xyzzy", "--index", index).out.splitlines()) == 1
    (index / "bm25" / "stems.npy").write_bytes(b"")
    assert "damaged" in qqp("search", "a", "--index", index, status=2).err


@pytest.mark.parametrize("questions", [["?"], ["same", "", "same", "other"]])
def test_tiny_collections(folder, tmp_path, questions):
    index = Index.build(questions, model=folder, output=tmp_path / "index")
    assert len(index) == len(questions) - questions.count("")
    found = [[match.question for match in matches] for matches in index.search(["same", ""])]
    assert found == [["same"] * questions.count("same"), []]
    with pytest.raises(InputError, match="would be lost"):
        Index.build(questions, model=folder, output=tmp_path)


def test_predict_writes_to_standard_output(qqp, folder, tmp_path):
    command = ["predict", SAMPLE / "test.csv", "--model", folder]
    qqp(*command, "--output", tmp_path / "p.csv")
    assert qqp(*command).out == (tmp_path / "p.csv").read_text()


def test_an_output_that_is_a_link_is_written_through(qqp, folder, tmp_path):
    (tmp_path / "link.csv").symlink_to("real.csv")
    pairs = write_csv(tmp_path / "pairs.csv", PAIRS)
    options = ["--no-header", "--columns", "question1=1,question2=2", "--model", folder]
    qqp("predict", pairs, *options, "--output", tmp_path / "link.csv")
    assert (tmp_path / "link.csv").is_symlink()
    assert len(read_csv(tmp_path / "real.csv")) == 1 + len(PAIRS)


@pytest.mark.slow
def test_sigterm_leaves_no_draft(folder, tmp_path):
    pairs = write_csv(tmp_path / "pairs.csv", [["q1", "q2"], *PAIRS * 4000])
    process = start("predict", pairs, "--model", folder, "--output", tmp_path / "out" / "p.csv")
    wait_until(lambda: any(tmp_path.glob("out/.p.csv*")) or process.poll() is not None)
    process.terminate()
    assert "Traceback" not in process.communicate(timeout=120)[0]
    assert (process.returncode, list((tmp_path / "out").iterdir())) == (143, [])


def test_a_folder_with_someone_elses_index_json_is_left_alone(qqp, folder, tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    (site / "faq.txt").write_text("How do I pay?")
    (site / "index.json").write_text('{"format": 1, "files": {"faq.txt": ""}}')
    before = contents(site)
    said = qqp("index", site / "faq.txt", "--model", folder, "--output", site, status=2).err
    assert "would be lost" in said
    assert contents(site) == before


def test_indexing_again_keeps_notes_and_says_so(qqp, folder, tmp_path):
    index = shutil.copytree(STORED / "index-1", tmp_path / "index")
    notes = [index / name for name in ("faq.txt", "bm25/notes.txt", "model/notes.txt")]
    for path in notes:
        path.write_text("How do I pay?")
    said = qqp("index", notes[0], "--model", folder, "--output", index, "--replace").err
    assert "Replaced the earlier index" in said
    assert [path.read_text() for path in notes] == ["How do I pay?"] * 3
    assert not (index / "model" / "esim-0.safetensors").exists()
    assert [one.question for one in Index.load(index).search(["pay"])[0]] == ["How do I pay?"]


def test_format_1_still_opens_and_scores_as_it_did():
    """Never rebuild these files: they stand for what users have stored."""
    expected = json.loads((STORED / "expected-1.json").read_bytes())
    model = Model.load(STORED / "index-1" / "model")
    assert model.predict(expected["pairs"]) == pytest.approx(expected["probabilities"], abs=1e-3)
    inputs = {one.feature: one.value for one in model.explain(*expected["pairs"][0]).contributions}
    assert inputs == pytest.approx(expected["first_pair_inputs"], abs=1e-3)
    (matches,) = Index.load(STORED / "index-1").search([expected["query"]], top=1)
    assert [matches[0].id, matches[0].question] == expected["match"]


@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_later_formats_still_open_and_score_as_they_did(version):
    """Never rebuild these files.

    Format 2's have both encoders, a graph and learned weights. Format 3's have the starter, a
    gated transformer and boilerplate. Format 4's clean their texts, and have every kind of source.
    Format 5's starter reads a pair's shape too.
    """
    expected = json.loads((STORED / f"expected-{version}.json").read_bytes())
    folder = STORED / f"index-{version}"
    model, index = Model.load(folder / "model"), Index.load(folder)
    assert model.predict(expected["pairs"]) == pytest.approx(expected["probabilities"], abs=1e-3)
    inputs = {one.feature: one.value for one in model.explain(*expected["pairs"][0]).contributions}
    assert inputs == pytest.approx(expected["first_pair_inputs"], abs=1e-3)
    assert model.scores["text_stack"]["log_loss"] == expected["log_loss"]
    (matches,) = index.search([expected["query"]], top=3)
    found = [[one.id, one.question, one.fields] for one in matches]
    # Format 3 once scored texts without their boilerplate, so only its best match must stay.
    assert found[: 1 if version == 3 else 3] == expected["matches"][: 1 if version == 3 else 3]
    whole_pairs = [(expected["query"], one.question) for one in matches]
    assert [one.probability for one in matches] == pytest.approx(
        model.predict(whole_pairs), abs=1e-4
    )


def test_an_index_of_format_1_can_be_extended_and_saved(tmp_path):
    index, query = Index.load(STORED / "index-1"), ["How do I learn Python?"]
    before = index.search(query)
    index.save(tmp_path)
    assert Index.load(tmp_path).search(query) == before
    index.add(query, ids=["new"])
    assert index.search(query)[0][0].id == "new"
