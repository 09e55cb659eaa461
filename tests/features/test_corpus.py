import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import corpus_of


def tokens(corpus, question=0):
    start, end = corpus.offsets[question : question + 2]
    return corpus.words.take(corpus.tokens[start:end]).to_pylist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't you think it's OK?", "do n't you think it 's ok ?"),
        ("I can’t, we'll see", "i ca n't , we 'll see"),
        ("Is 3.14 > 1,000 in C++ or C#?", "is 3.14 > 1,000 in c++ or c# ?"),
        ("ＡＢＣ ﬁne", "abc fine"),
        ("Où est le cafe\u0301?", "où est le café ?"),
        ("如何学习Python？", "如 何 学 习 python ?"),
        ("한국어를 배우는 방법", "한국어를 배우는 방법"),
        ("हिन्दी कैसे सीखें?", "हिन्दी कैसे सीखें ?"),
        ("two\nlines\tand\u00a0more", "two lines and more"),
        ("n/a", "n / a"),
        ("", ""),
    ],
)
def test_tokens(text, expected):
    assert tokens(corpus_of([(text, "x")])) == expected.split()


def test_each_question_is_held_once():
    corpus = corpus_of([("a b", "c"), ("c", "a b"), ("c", "c")])
    assert corpus.texts.to_pylist() == ["a b", "c"]
    assert (corpus.first[0], corpus.second[0]) == (corpus.first[1], corpus.second[1])


@given(st.lists(st.text(max_size=20), min_size=1, max_size=6, unique=True))
@pytest.mark.slow
def test_tokens_do_not_depend_on_other_questions(texts):
    together = corpus_of([(text, text) for text in texts])
    for index, text in enumerate(texts):
        assert tokens(together, index) == tokens(corpus_of([(text, text)]))
