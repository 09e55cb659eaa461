"""No option is ignored, no file is lost, and no work is left lying about or done twice."""

import errno
import os
import re
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from competition import Index, InputError, dedupe, run
from competition.experiments.tuning.outputs import write_best
from competition.models.pretrained.encoder import Encoder
from competition.runtime.scratch import remove_abandoned, scratch_folder
from tests.support import SAMPLE, config_with, python, run_options, sample_rows

QUESTIONS = list(dict.fromkeys(row[1] for row in sample_rows()[1:80]))


def test_every_extra_is_used(qqp, rerun):
    options = []
    for number in (2, 3):
        options.append("--extra")
        for name, key in (("train", "id"), ("test", "test_id")):
            ids = pd.read_csv(SAMPLE / f"{name}.csv")[key]
            options.append(rerun / f"{name}{number}.csv")
            pd.DataFrame({"id": ids, "mine": ids % number}).to_csv(options[-1], index=False)
    qqp(*run_options(rerun), *options)
    features = pd.read_csv(rerun / "out" / "importance.csv").query("family == 'extra'")["feature"]
    assert sorted(features) == ["mine", "mine_2"]
    assert "two files" in qqp(*run_options(rerun), *options[:2], status=2).err


def test_best_toml_keeps_earlier_winners_but_no_earlier_config(tmp_path):
    earlier = {"drop": ["fuzzy"], "folds": 3, "gru": {"units": 8}}
    write_best(tmp_path, earlier, "gru", {"dropout": 0.3, "l2": 0.1})
    write_best(tmp_path, {"gru": {"l2": 0.0}}, "ngram", {"inverse_l2": 2.0})
    expected = {"gru": {"dropout": 0.3, "l2": 0.0}, "ngram": {"inverse_l2": 2.0}}
    assert tomllib.loads((tmp_path / "best.toml").read_text()) == expected
    assert not list(tmp_path.glob("*edited*"))


def test_options_that_cannot_apply_are_refused(tiny_starter, tiny_encoder):
    index = Index.build(QUESTIONS[:3])
    for options in ({"retrieval": "bm25"}, {"retriever": tiny_encoder}):
        with pytest.raises(InputError, match="its own retrievers"):
            dedupe(QUESTIONS[:2], against=index, **options)
    for retrieval, retriever in (("dense", "none"), ("both", "none"), ("bm25", tiny_encoder)):
        with pytest.raises(InputError, match="contradict"):
            Index.build(QUESTIONS[:3], retrieval=retrieval, retriever=retriever)
    with pytest.raises(InputError, match="Pass `out`"):
        run(SAMPLE / "train.csv", name="mine")


def test_dedupe_with_both_retrievers_finds_what_only_bm25_does(tiny_starter, monkeypatch):
    monkeypatch.setattr("competition.deduplication.links.MIN_CLOSENESS", 2)
    texts = ["Why do cats purr?", "Why do cats purr so?"]
    assert dedupe(texts, retrieval="dense")["keep"].all()
    assert not dedupe(texts, retrieval="both")["keep"].all()


def test_the_logged_fold_losses_average_all_seeds(qqp, tmp_path):
    config = config_with(tmp_path, "seeds = 2")
    said = qqp(*run_options(tmp_path, config=config, models="ngram")).err
    folds = pd.read_parquet(tmp_path / "out" / "oof.parquet").groupby("fold")
    expected = [f"{log_loss(rows['is_duplicate'], rows['ngram']):.4f}" for _, rows in folds]
    assert re.findall(r"ngram, fold \d: held-out log loss (\S+)", said) == expected


def test_a_report_replaces_only_our_own_page(tiny_starter):
    for _ in range(2):
        dedupe(QUESTIONS[:3], report="groups.html")
    Path("mine.html").write_text("<p>Mine</p>")
    with pytest.raises(InputError, match="did not write it"):
        dedupe(QUESTIONS[:3], report="mine.html")
    assert Path("mine.html").read_text() == "<p>Mine</p>"


def test_read_only_or_damaged_history_does_not_spoil_the_next_run(qqp, rerun, monkeypatch):
    (earlier,) = rerun.glob("out/history/*/questions-*")
    earlier.chmod(0o444)
    usual_open = Path.open

    def open_as_any_user(path, mode="r", *arguments, **options):  # root may write to anything
        if "+" in mode and not path.stat().st_mode & 0o200:
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return usual_open(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_as_any_user)
    qqp(*run_options(rerun, name="second"))
    earlier.chmod(0o644)
    earlier.write_bytes(b"damaged")
    qqp(*run_options(rerun, name="third"))
    assert len(pd.read_parquet(rerun / "out/history/third" / earlier.name)) == 212
    assert "third is not clearly" in qqp("compare", "--out", rerun / "out").out


@pytest.mark.slow
def test_the_next_run_removes_what_a_kill_left_but_nothing_in_use(tmp_path, monkeypatch):
    script = """
        import os
        from competition.runtime.scratch import scratch_folder
        with scratch_folder() as folder:
            (folder / "questions").write_text("Why?")
            os._exit(0)
    """
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with scratch_folder() as in_use:
        python(script, tmp_path, TMPDIR=str(tmp_path))
        assert list(tmp_path.glob("*/questions"))
        remove_abandoned()
        assert list(tmp_path.glob("qqp-*")) == [in_use]
    assert not in_use.exists()


def test_a_full_temporary_folder_is_named():
    with pytest.raises(OSError, match="TMPDIR"), scratch_folder():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_list_that_grew_encodes_and_stores_only_its_new_rows(tiny_starter, monkeypatch):
    def vectors(questions, **options):
        return Index.build(questions, **options).contents.retrievers.dense.vectors

    expected = vectors(QUESTIONS)
    vectors(QUESTIONS[5:], cache="cache")
    (first,) = Path("cache").iterdir()
    embed, counts = Encoder.embed, []
    monkeypatch.setattr(
        Encoder, "embed", lambda *given: counts.append(len(given[1])) or embed(*given)
    )
    assert np.allclose(vectors(QUESTIONS, cache="cache"), expected, atol=1e-3)
    assert counts == [5]
    assert sum(path.stat().st_size for path in Path("cache").iterdir()) < 1.2 * first.stat().st_size
