"""Plain pairs skip the costly work, and costly models may share folds."""

import json

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from scipy.special import logit

from competition import Index, Model
from competition.models.base import transformer
from competition.models.base.transformer import PairClassifier
from competition.models.pretrained.encoder import Encoder
from competition.serving import bulk
from competition.training import dataset
from tests.support import SAMPLE, config_with, corpus_of, run_options, sample_rows

QUICK = ["gru", "attention", "ngram"]
MARGIN = 0.35  # the tiny models are never sure
PAIRS = [tuple(row[1:3]) for row in sample_rows("test")[1:]]


def costly(encoder, averaged=False):
    return [
        f"shortcut = {MARGIN}",
        f"encoder = {encoder!r}",
        f"models = {[*QUICK, 'transformer']}",
        f"transformer.average = {str(averaged).lower()}",
        f"transformer.backbone = {encoder!r}",
        "transformer.folds = 2",
        "transformer.epochs = 1",
        "transformer.both_orders = false",
    ]


@pytest.mark.slow
def test_only_pairs_in_doubt_reach_the_costly_parts(qqp, tmp_path, tiny_encoder, monkeypatch):
    qqp(*run_options(tmp_path, config=config_with(tmp_path, *costly(tiny_encoder))))
    oof = pd.read_parquet(tmp_path / "out/oof.parquet")
    look = logit(oof[QUICK]).mean(axis=1)
    plain = look.abs() >= logit(1 - MARGIN)
    assert 0.1 < plain.mean() < 0.9
    assert (np.isclose(logit(oof["transformer"]), look, atol=1e-5) == plain).all()

    model = Model.load(tmp_path / "out/model")
    in_run = pd.read_parquet(tmp_path / "out/test_predictions.parquet")["text_stack"].tolist()
    assert model.predict(PAIRS) == pytest.approx(in_run, abs=1e-5)
    read, similarities = [], Encoder.similarities

    def counted(self, texts, first, second, in_half):
        read.append(len(first))
        return similarities(self, texts, first, second, in_half)

    monkeypatch.setattr(Encoder, "similarities", counted)
    assert [model.predict([pair[::-1]])[0] for pair in PAIRS] == pytest.approx(in_run, abs=1e-5)
    assert 0 < sum(read) < len(PAIRS)
    assert model.explain(*PAIRS[read.index(0)]).probability == pytest.approx(
        in_run[read.index(0)], abs=1e-5
    )


def test_a_pair_in_doubt_is_scored_as_without_a_shortcut(finished, qqp, rerun):
    qqp(*run_options(rerun, config=config_with(rerun, f"shortcut = {MARGIN}")))
    full, cut = (
        Model.load(folder / "out/model").sources.columns(corpus_of(PAIRS), "cpu")
        for folder in (finished, rerun)
    )
    same = np.isclose([full[name] for name in QUICK], [cut[name] for name in QUICK], atol=1e-5).all(
        0
    )
    assert 0 < same.sum() < len(same)
    assert (abs(np.mean([cut[name][~same] for name in QUICK], axis=0)) >= logit(1 - MARGIN)).all()


@pytest.mark.slow
def test_folds_that_share_a_transformer_never_see_their_own_labels(
    qqp, tmp_path, tiny_encoder, monkeypatch
):
    table, config = (
        pd.read_csv(SAMPLE / "train.csv"),
        config_with(tmp_path, *costly(tiny_encoder), 'fold_grouping = "rows"'),
    )
    folds = np.arange(len(table)) % 3
    monkeypatch.setattr(dataset, "training_folds", lambda *_: folds)

    def fold_two(flipped):
        flips = table.assign(is_duplicate=table["is_duplicate"] ^ (folds == flipped))
        flips.to_csv(tmp_path / "train.csv", index=False)
        qqp(*run_options(tmp_path, data=None, train=tmp_path / "train.csv", config=config))
        return pd.read_parquet(tmp_path / "out/oof.parquet")["transformer"][folds == 2].tolist()

    usual = pytest.approx(fold_two(flipped=None), abs=1e-6)  # batch mates move the last digits
    assert fold_two(flipped=2) == usual
    assert fold_two(flipped=1) != usual
    saved = json.loads((tmp_path / "out/model/model.json").read_bytes())["sources"]
    fits = {source["name"]: len(source.get("fits", ())) for source in saved}
    assert (fits["transformer"], fits["gru"]) == (2, 3)


@pytest.mark.slow
def test_averaged_transformers_are_saved_as_their_mean(qqp, tmp_path, tiny_encoder):
    def saved(averaged):
        qqp(*run_options(tmp_path, config=config_with(tmp_path, *costly(tiny_encoder, averaged))))
        files = sorted((tmp_path / "out/model").glob("transformer-*"))
        oof = pd.read_parquet(tmp_path / "out/oof.parquet")["transformer"].tolist()
        return [load_file(path)["classify.weight"] for path in files], oof

    (one, other), oof = saved(False)
    (mean,), oof_beside_mean = saved(True)
    assert not np.allclose(one, other)
    assert mean == pytest.approx((one + other) / 2, abs=1e-3)
    assert oof_beside_mean == oof, "the mean has seen every label"


@pytest.mark.slow
def test_a_refit_goes_on_from_the_fit_that_saw_most_and_alone_scores_new_pairs(
    qqp, tmp_path, tiny_encoder, monkeypatch
):
    calls, fit = [], transformer.fit

    def recorded(settings, pairs, labels, context):
        fitted = fit(settings, pairs, labels, context)
        calls.append((set(zip(pairs.first, pairs.second, strict=True)), context, fitted.weights))
        return fitted

    def run(refit):
        lines = [*costly(tiny_encoder, averaged=True), "seeds = 2", f"transformer.refit = {refit}"]
        qqp(*run_options(tmp_path, config=config_with(tmp_path, *lines)))
        return pd.read_parquet(tmp_path / "out/oof.parquet")[["transformer", "text_stack"]]

    monkeypatch.setattr(transformer, "fit", recorded)
    assert run("false").equals(run("true")), "the refit has seen every label"
    assert len(calls) == 6, "two fits and a refit for each seed, and the fits were cached"
    saved = map(load_file, sorted((tmp_path / "out/model").glob("transformer-*")))
    # Of three folds, the second fit holds out one, and the first two.
    for larger, refit, stored in zip(calls[2:4], calls[4:], saved, strict=True):
        assert len(larger[0]) > len(calls[0][0])
        assert refit[0] == calls[0][0]
        assert (refit[1].earlier_fit["classify.weight"] == larger[2]["classify.weight"]).all()
        assert (stored["classify.weight"] == refit[2]["classify.weight"]).all()
        assert (stored["classify.weight"] != larger[2]["classify.weight"]).any()
    in_run = pd.read_parquet(tmp_path / "out/test_predictions.parquet")["text_stack"].tolist()
    assert Model.load(tmp_path / "out/model").predict(PAIRS) == pytest.approx(in_run, abs=1e-5)
    run("true")
    assert len(calls) == 6, "the refits were cached"


@pytest.mark.slow
def test_predict_keeps_the_order_when_processes_share_the_file(
    qqp, finished, tmp_path, monkeypatch
):
    pairs = pd.DataFrame(
        PAIRS * 501, columns=["question1", "question2"]
    )  # a long block and a short
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    monkeypatch.setattr(bulk, "PAIRS_WORTH_PROCESSES", 1)
    qqp(
        "predict",
        tmp_path / "pairs.csv",
        "--model",
        finished / "out/model",
        "--output",
        tmp_path / "p.csv",
    )
    scores = pd.read_csv(tmp_path / "p.csv")
    assert scores["test_id"].is_monotonic_increasing
    expected = Model.load(finished / "out/model").predict(PAIRS)
    assert scores["is_duplicate"].to_numpy() == pytest.approx(np.tile(expected, 501), abs=1e-4)


@pytest.mark.slow
def test_predict_matches_its_run_behind_a_gate_and_search_reads_few_pairs(
    qqp, tmp_path, tiny_entailment, monkeypatch
):
    lines = [
        "models = ['ngram', 'transformer']",
        "gate = { low = 0.3, high = 0.5, few_shared = 0.0, most_shared = 1.0 }",
        f"transformer = {{ backbone = {tiny_entailment!r}, most_pairs = 40 }}",
    ]
    qqp(*run_options(tmp_path, config=config_with(tmp_path, *lines)))
    oof = pd.read_parquet(tmp_path / "out/oof.parquet")
    is_read = ~np.isclose(oof["transformer"], oof["ngram"], atol=1e-7)
    assert (is_read == oof["ngram"].between(0.3, 0.5)).all()
    model, in_run = Model.load(tmp_path / "out/model"), tmp_path / "out/test_predictions.parquet"
    alone = [model.predict([pair])[0] for pair in PAIRS]
    assert alone == pytest.approx(pd.read_parquet(in_run)["text_stack"].tolist(), abs=1e-5)

    index, read = Index.build([pair[0] for pair in PAIRS], model=model), []
    forward = PairClassifier.forward
    monkeypatch.setattr(
        PairClassifier,
        "forward",
        lambda *given: read.append(len(given[1].swapped)) or forward(*given),
    )
    found = index.search([pair[1] for pair in PAIRS], top=2)
    assert 0 < sum(read) <= 3 * len(PAIRS)
    shown = [
        (one.question, pair[1]) for pair, some in zip(PAIRS, found, strict=True) for one in some
    ]
    assert [one.probability for some in found for one in some] == pytest.approx(
        model.predict(shown), abs=1e-5
    )


@pytest.mark.slow
def test_a_lazy_model_builds_no_transformer_for_plain_pairs(
    qqp, tmp_path, tiny_encoder, monkeypatch
):
    qqp(*run_options(tmp_path, config=config_with(tmp_path, *costly(tiny_encoder))))
    in_run = pd.read_parquet(tmp_path / "out/test_predictions.parquet")
    is_plain = np.isclose(
        logit(in_run["transformer"]), logit(in_run[QUICK]).mean(axis=1), atol=1e-5
    )
    plain = np.flatnonzero(is_plain)[0]
    built, build = [], PairClassifier.__init__
    monkeypatch.setattr(PairClassifier, "__init__", lambda *given: built.append(1) or build(*given))
    model = Model.load(tmp_path / "out/model", lazy=True)
    assert model.predict([PAIRS[plain]]) == pytest.approx(in_run["text_stack"][plain], abs=1e-5)
    assert not built
    assert model.predict(PAIRS) == pytest.approx(in_run["text_stack"].tolist(), abs=1e-5)
    assert built
