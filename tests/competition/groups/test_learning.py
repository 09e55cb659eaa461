import tomllib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics

from competition import Index, InputError, Model, dedupe, train
from competition.groups import weights
from competition.reading.groups import Grouped
from competition.serving import search_profile
from tests.support import (
    TINY,
    run_options,
    sample_rows,
)

TOPICS = "sleep cheese butter birds coffee bread python car rain".split()
WORDS = "how why what is the a do i my for good best way make get long much does".split()


def in_groups(each, seed):
    rng = np.random.default_rng(seed)
    rows = [(" ".join([topic, *rng.choice(WORDS, 3), topic]), topic) for topic in TOPICS * each]
    return pd.DataFrame(rows, columns=["text", "category"])


@pytest.fixture(scope="module")
def settings(tiny_encoder):
    chosen = {
        "encoder": tiny_encoder,
        "retriever": {"backbone": tiny_encoder, "learning_rate": 0.01},
    }
    return tomllib.loads(TINY.read_text()) | chosen | {"models": ["ngram"], "search_queries": 40}


@pytest.fixture(scope="module")
def trained(settings, tmp_path_factory):
    """The folder of a model trained on groups."""
    columns, folder = {"question": "text", "group": "category"}, tmp_path_factory.mktemp("trained")
    train(in_groups(24, 0), columns=columns, config=settings, vectors="train").save(folder)
    return folder


@pytest.fixture
def plain_model(finished):
    return Model.load(finished / "out" / "model")


def test_pairs_drawn_from_groups_hold_out_whole_questions(qqp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = in_groups(12, 0).drop_duplicates("text")
    table.to_excel("groups.xlsx", index=False)
    qqp(
        *run_options(
            tmp_path,
            data=None,
            train="groups.xlsx",
            columns="question=text,group=category",
            models="ngram",
        )
    )
    pairs = pd.read_parquet("out/oof.parquet")
    ends = pairs["id"].str.split("-", expand=True).astype(int)
    topics = table["category"].to_numpy()
    assert np.array_equal(topics[ends[0]] == topics[ends[1]], pairs["is_duplicate"])
    assert (
        ends.assign(fold=pairs["fold"]).melt("fold").groupby("value")["fold"].nunique().max() == 1
    )

    def shared_words(first, second):
        words = table["text"].str.split().map(set).to_numpy()
        return np.mean([len(a & b) for a, b in zip(words[first], words[second], strict=True)])

    hard = ends[pairs["is_duplicate"] == 0]
    assert shared_words(hard[0], hard[1]) > 1.2 * shared_words(
        np.arange(len(table) - 1), np.arange(1, len(table))
    )


@pytest.mark.slow
def test_duplicates_alone_are_links_that_form_groups(settings):
    links = [row[1:] for row in sample_rows()[1:] if row[3] == "1"]
    model = train(links, config=settings, vectors="train")
    assert model.scores["text_stack"]["auc"] > 0.8
    with pytest.raises(InputError, match="two groups"):
        train([("a", "b", 1), ("b", "c", 1)], config=settings, vectors="train")


def test_a_model_trained_on_groups_beats_its_untuned_encoder(trained, tiny_encoder):
    known, new = in_groups(24, 0), in_groups(8, 1)
    assert Model.load(trained).search_profile.retriever.name.endswith("tuned")

    def closeness_gap(index):
        vectors = index.contents.retrievers.dense.vectors
        same = new["category"].to_numpy()[:, None] == new["category"].to_numpy()
        return (vectors @ vectors.T)[same].mean() - (vectors @ vectors.T)[~same].mean()

    untuned = Index.build(new, model=trained, retriever=tiny_encoder)
    assert closeness_gap(Index.build(new, model=trained)) > closeness_gap(untuned) + 0.1
    found = Index.build(known, model=trained).search(new, top=1)
    assert [matches[0].fields["category"] for matches in found] == new["category"].tolist()
    groups = dedupe(new, model=trained)["group"]
    assert metrics.adjusted_rand_score(new["category"], groups) > 0.9


@pytest.mark.parametrize("method", ["auto", "bm25"])
def test_a_model_of_groups_keeps_a_grouping_scale_without_its_retriever(
    trained, monkeypatch, method
):
    monkeypatch.setattr(search_profile, "MAX_DENSE_ROWS", 1)
    new, model = in_groups(8, 1), Model.load(trained)
    assert model.search_profile.grouping(None) == model.search_profile.learned["bm25_grouping"]
    groups = dedupe(new, model=model, retrieval=method)["group"]
    assert metrics.adjusted_rand_score(new["category"], groups) > 0.8


def test_a_group_held_out_whole_counts_no_more_than_the_others_for_the_grouping_scale(plain_model):
    """Nine groups of 50 give a fifth of their rows. One of 50 and one of 4 are held out whole."""
    groups = np.repeat(np.arange(11), [50] * 10 + [4])
    held_out = (np.arange(len(groups)) % 5 == 0) | (groups >= 9)
    grouped = Grouped(pa.array(map(str, range(len(groups)))), groups)
    rows = weights._rows_to_group(weights.KnownAnswers(grouped, held_out, plain_model, 0))
    assert held_out[rows].all()
    # 144 of the 504 rows are held out, and that share of 50 is 15.
    assert np.bincount(groups[rows]).tolist() == [10] * 9 + [15, 4]
