"""A run says which labels contradict each other, whether its model is good, and what changed."""

import tomllib

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from competition import run
from competition.outputs import audit
from competition.outputs.report.marks import marked
from competition.reading.pairs import PairTable
from tests.support import SAMPLE, TINY, browser_at

CONFIG = tomllib.loads(TINY.read_text()) | {"models": ["ngram"]}
HOSTILE = "Is <img src=x onerror=alert(1)> plum jam safe?"
PLANTED = pd.DataFrame(
    [
        ("both-1", "Is plum jam red?", "Is plum jam blue?", 1),
        ("both-0", "Is plum jam blue?", "Is plum jam red?", 0),
        ("itself", HOSTILE, HOSTILE, 0),
        ("link-1", "Why A?", "Why B?", 1),
        ("link-2", "Why C?", "Why B?", 1),
        ("chain", "Why A?", "Why C?", 0),
        ("empty", "", "", 0),
    ],
    columns=["id", "question1", "question2", "is_duplicate"],
)
TABLE = pd.concat([pd.read_csv(SAMPLE / "train.csv", dtype={"id": str}), PLANTED])


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    out = tmp_path_factory.mktemp("audited")
    return run(TABLE, config=CONFIG, vectors="train", out=out), out


def test_every_planted_contradiction_is_found_and_no_row_is_dropped(audited):
    result, out = audited
    found = pd.read_csv(out / "mistakes.csv", dtype=str).fillna("")
    assert found[["id", "reason", "contradicts"]][:4].to_numpy().tolist() == [
        ["both-1", "both labels", "both-0"],
        ["both-0", "both labels", "both-1"],
        ["itself", "differs from itself", ""],
        ["chain", "broken chain", "link-1; link-2"],
    ]
    assert set(found["reason"][4:]) <= {"doubted label", "model's mistake"}
    assert result.mistakes["id"].tolist() == found["id"].tolist()
    assert result.out_of_fold["is_duplicate"].tolist() == TABLE["is_duplicate"].tolist()
    assert result.out_of_fold.equals(pd.read_parquet(out / "oof.parquet"))


@given(st.lists(st.tuples(*[st.sampled_from("abcdef")] * 2, st.integers(0, 1)), min_size=1))
def test_contradictions_agree_with_networkx(rows):
    first, second, labels = zip(*rows, strict=True)
    columns = map(str, range(len(rows))), first, second
    pairs = PairTable(*(pa.array(one, pa.large_string()) for one in columns), np.array(labels))
    graph = nx.Graph([row[:2] for row in rows if row[2]])
    graph.add_nodes_from("abcdef")
    found = audit.contradictions(pairs)
    wrong = [n for n, (a, b, label) in enumerate(rows) if not label and nx.has_path(graph, a, b)]
    assert sorted(row for row in found["row"] if not labels[row]) == wrong
    for row, _, others in found[found["reason"] == audit.CHAIN].itertuples(index=False):
        chain = nx.Graph([rows[other][:2] for other in others])
        assert nx.shortest_path_length(chain, *rows[row][:2]) == len(chain.edges)
        assert len(chain.edges) == nx.shortest_path_length(graph, *rows[row][:2])


def test_a_1_that_many_broken_chains_share_is_named_first():
    ends = [(f"{side}{n}", f"{side}0") for side in "ab" for n in range(1, 4)] + [("a0", "b0")]
    ends += [(f"a{n}", f"b{n}") for n in range(1, 4)]
    columns = map(str, range(10)), *zip(*ends, strict=True)
    labels = np.repeat([1, 0], [7, 3])
    pairs = PairTable(*(pa.array(one, pa.large_string()) for one in columns), labels)
    losses = np.where(np.arange(10) == 9, 0.5, 0.1)
    ranked = audit.with_culprits_first(audit.contradictions(pairs), losses)
    assert ranked["row"].tolist() == [6, 9, 7, 8]
    assert audit.ids_of(ranked["others"], pairs)[:2] == ["7; 8; 9", "2; 6; 5"]


def test_the_verdict_says_when_a_model_learned_nothing(audited, tiny_starter, caplog):
    labels = np.random.default_rng(0).random(80) < 0.1
    noise = TABLE[:80].assign(is_duplicate=labels.astype(int))
    result = run(noise, config=CONFIG, vectors="train")
    assert result.baselines["starter"]["log_loss"] == pytest.approx(
        log_loss(labels, tiny_starter.predict(noise)), abs=1e-3
    )
    assert result.baselines["constant"]["log_loss"] == pytest.approx(
        log_loss(labels, np.full(80, labels.mean())), abs=0.02
    )
    assert "no better than always guessing" in caplog.text
    assert "Do not rely" not in (audited[1] / "report.html").read_text("utf-8")


def test_only_the_words_that_differ_are_marked():
    one, other = marked("Is plum jam red?", "is fig jam red, too?")
    assert [text for text, differs in one + other if differs] == ["plum ", "fig ", ", too"]
    assert "".join(text for text, _ in other) == "is fig jam red, too?"


@pytest.mark.slow
def test_the_mistakes_filter_in_a_browser(audited):
    result, out = audited
    with browser_at(out / "report.html") as page:
        shown = page.locator("#mistakes article:visible")
        assert shown.count() == len(result.mistakes) - 1  # the two labels of one pair
        page.fill("#words", "PLUM")
        assert shown.count() == 2
        assert "id both-1, labelled duplicate" in shown.first.inner_text()
        assert "id both-0, labelled different" in shown.first.locator(".partner").inner_text()
        page.select_option("#label", "0")
        assert shown.count() == 1
        page.select_option("#reason", "differs from itself")
        assert shown.locator(".question").all_text_contents() == [HOSTILE] * 2
