import pytest

from competition import Index, InputError, dedupe, run
from tests.support import SAMPLE, sample_rows

QUESTIONS = list(dict.fromkeys(row[1] for row in sample_rows()[1:80]))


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
