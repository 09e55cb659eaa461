"""Each feature against a plain version, written one pair at a time."""

import math
import os
from collections import Counter
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
import Stemmer
from fuzzywuzzy import fuzz
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial import distance
from sklearn.feature_extraction.text import TfidfVectorizer

from competition.features.corpus import STOP_WORDS
from competition.features.lexicon import Lexicon
from competition.features.text import NAMES, text_features
from tests.support import corpus_of, random_vectors

# Tokens are set apart, so that `split` is all the tokeniser that the plain versions need.
PAIRS = [
    ("How do I learn Python 3 in 10 days ?", "What is the best way of learning Python 2 ?"),
    ("Why is Paris not in Spain ? Why ?", "Why is Spain in Paris , never in Rome ?"),
    ("cats chase dogs dogs dogs", "dogs chase cats"),
    ("Who wrote zzz ?", "Who painted zzz qqq ?"),
    ("When is it ?", "When is it ?"),
    ("?", "Where are the 10 cats"),
    ("", "cats"),
]
QUESTIONS = sorted({question for pair in PAIRS for question in pair})
CORPUS = corpus_of(PAIRS)
KNOWN = random_vectors(pa.array(sorted(set(CORPUS.words.to_pylist()) - {"zzz", "qqq"})))
VECTORS = {
    w: v / np.linalg.norm(v) for w, v in zip(KNOWN.words.to_pylist(), KNOWN.matrix, strict=True)
}
LEXICON = Lexicon.learn(CORPUS, KNOWN)


def words(text):
    return [word for word in text.lower().split() if word.isalnum()]


def content(text):
    return [word for word in words(text) if word not in STOP_WORDS]


VIEWS = {
    "words": words,
    "content": content,
    "stems": lambda text: Stemmer.Stemmer("english").stemWords(content(text)),
    "bigrams": lambda text: [" ".join(two) for two in pairwise(words(text))],
    "numbers": lambda text: [word for word in words(text) if word.isdigit()],
    "capitals": lambda text: content(" ".join(w for w in text.split()[1:] if w[0].isupper())),
    "trigrams": lambda text: [f" {w} "[i : i + 3] for w in words(text) for i in range(len(w))],
}


@cache
def vectoriser(view):
    return TfidfVectorizer(analyzer=VIEWS[view]).fit(QUESTIONS)


def idf(term, view="words"):
    return vectoriser(view).idf_[vectoriser(view).vocabulary_[term]]


def share(part, whole):
    return part / whole if whole else 0


def sides(name, measure, a, b):
    return dict(
        zip([f"{name}_min", f"{name}_max"], sorted([measure(a, b), measure(b, a)]), strict=True)
    )


def form(a, b):
    def asks(text):
        kinds = ["what", "which", "how", "why", "who", "when", "where"]
        return next((kinds.index(word) + 1 for word in words(text) if word in kinds), 0)

    values = {}
    for name, measure in {
        "characters": len,
        "words": lambda text: len(words(text)),
        "question_marks": lambda text: text.count("?"),
        "punctuation": lambda text: text.count("?") + text.count(","),
        "capitalised": lambda text: sum(word[0].isupper() for word in text.split()),
        "negations": lambda text: sum(word in ("not", "never") for word in words(text)),
        "question_word": asks,
    }.items():
        values[f"{name}_min"], values[f"{name}_max"] = sorted([measure(a), measure(b)])
    return values | {
        "characters_ratio": share(*sorted([len(a), len(b)])),
        "words_ratio": share(*sorted([len(words(a)), len(words(b))])),
        "words_difference": abs(len(words(a)) - len(words(b))),
        "same_first_word": words(a)[:1] == words(b)[:1],
        "same_last_word": words(a)[-1:] == words(b)[-1:],
        "same_question_word": asks(a) == asks(b),
    }


def overlap_in(view, a, b):
    a, b = set(VIEWS[view](a)), set(VIEWS[view](b))

    def weight(terms):
        return sum(idf(term, view) for term in terms)

    def rarest(terms):
        return max((idf(term, view) for term in terms), default=0)

    values = {
        f"{view}_shared": len(a & b),
        f"{view}_jaccard": share(len(a & b), len(a | b)),
        f"{view}_idf_shared": weight(a & b),
        f"{view}_idf_jaccard": share(weight(a & b), weight(a | b)),
        **sides(f"{view}_alone", lambda x, y: len(x - y), a, b),
        **sides(f"{view}_idf_alone", lambda x, y: weight(x - y), a, b),
    }
    if view in ("words", "stems"):
        values |= sides(f"rarest_{view[:-1]}_alone", lambda x, y: rarest(x - y), a, b)
    return values | ({"rarest_shared_word": rarest(a & b)} if view == "words" else {})


def overlap(a, b):
    return {name: value for view in VIEWS for name, value in overlap_in(view, a, b).items()}


def tfidf(a, b):
    def bm25(query, document):
        counts = Counter(words(document))
        length = len(words(document)) / np.mean([len(words(one)) for one in QUESTIONS])
        return sum(
            idf(word) * counts[word] * 2.2 / (counts[word] + 1.2 * (0.25 + 0.75 * length))
            for word in set(words(query))
        )

    values = sides("bm25", bm25, a, b)
    values |= sides(
        "bm25_share", lambda x, y: share(bm25(x, y), sum(map(idf, set(words(x))))), a, b
    )
    for view in ("words", "stems", "bigrams", "trigrams"):
        u, v = vectoriser(view).transform([a, b]).toarray()
        values[f"tfidf_{view}"] = u @ v
    return values


def vectors(a, b):
    a, b, values = words(a), words(b), {}

    def mean(side, weight):
        known = [word for word in side if word in VECTORS]
        rows = [VECTORS[word] for word in known]
        return np.average(rows, 0, [*map(weight, known)]) if known else np.zeros(8)

    for prefix, weight in (("mean", lambda word: 1), ("idf_mean", idf)):
        u, v = mean(a, weight), mean(b, weight)
        values[f"{prefix}_cosine"] = share(u @ v, math.hypot(*u) * math.hypot(*v))
        values[f"{prefix}_euclidean"] = distance.euclidean(u, v)
        values[f"{prefix}_manhattan"] = distance.cityblock(u, v)
    dots = [VECTORS[x] @ VECTORS[y] for x in a for y in b if x in VECTORS and y in VECTORS]
    values |= {"idf_mean_dot": u @ v, "overlap_score": share(sum(dots), len(dots))}

    def best(word, others):
        zero = np.zeros(8)
        return max(
            1 if word == one else VECTORS.get(word, zero) @ VECTORS.get(one, zero) for one in others
        )

    def weighted(side, others):
        return np.average([best(w, others) for w in side], weights=[*map(idf, side)]) if side else 1

    for name, measure in {
        "match_mean": lambda x, y: np.mean([best(word, y) for word in x]),
        "match_worst": lambda x, y: min(best(word, y) for word in x),
        "match_idf": weighted,
        "match_unshared": lambda x, y: weighted([word for word in x if word not in y], y),
        "match_missing": lambda x, y: sum(idf(word) * (1 - best(word, y)) for word in x),
        "match_reversals": lambda x, y: sum(
            j < i for i, j in pairwise(y.index(w) for w in x if w in y)
        ),
    }.items():
        values |= sides(name, measure if a and b else lambda x, y: 0, a, b)
    return values


def common(a, b):
    a, b = " ".join(words(a)), " ".join(words(b))
    longest = np.zeros((len(a) + 1, len(b) + 1))
    for i, j in np.ndindex(len(a), len(b)):
        longest[i + 1, j + 1] = max(
            longest[i, j] + (a[i] == b[j]), longest[i, j + 1], longest[i + 1, j]
        )
    return {
        "common_prefix": len(os.path.commonprefix([a, b])),
        "common_suffix": len(os.path.commonprefix([a[::-1], b[::-1]])),
        "common_subsequence": longest[-1, -1],
    }


def fuzzywuzzy(a, b):
    return {
        prefix + name: getattr(fuzz, name)(" ".join(view(a)), " ".join(view(b)))
        for prefix, view in (("", words), ("content_", content))
        for name in ("ratio", "partial_ratio", "token_sort_ratio", "token_set_ratio")
    }


def matrix(corpus, lexicon):
    return np.column_stack(list(text_features(corpus, lexicon).values()))


def computed(pairs):
    return [dict(zip(NAMES, row, strict=True)) for row in matrix(corpus_of(pairs), LEXICON)]


PLAIN_VERSIONS = (form, overlap, tfidf, vectors, common)


@pytest.mark.parametrize("plain", PLAIN_VERSIONS)
def test_features_match_a_plain_version(plain):
    for pair, row in zip(PAIRS, computed(PAIRS), strict=True):
        expected = {name: float(value) for name, value in plain(*pair).items()}
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-4), pair


def test_ratios_match_fuzzywuzzy():
    for pair, row in zip(PAIRS[:4], computed(PAIRS), strict=False):
        for name, expected in fuzzywuzzy(*pair).items():
            assert row[name] >= expected - 0.5
            assert "partial" in name or row[name] <= expected + 0.5


def test_every_feature_has_a_plain_version():
    checked = [name for plain in (*PLAIN_VERSIONS, fuzzywuzzy) for name in plain(*PAIRS[0])]
    assert sorted(checked) == sorted(NAMES)
    assert len(NAMES) >= 80


questions = st.text(max_size=30) | st.lists(st.sampled_from(" ".join(QUESTIONS).split())).map(
    " ".join
)


@given(questions, questions, st.lists(st.tuples(questions, questions), max_size=3))
def test_features_are_finite_and_ignore_order_and_other_pairs(a, b, others):
    alone = matrix(corpus_of([(a, b)]), LEXICON)[0]
    assert np.isfinite(alone).all()
    assert np.array_equal(alone, matrix(corpus_of([*others, (b, a)]), LEXICON)[-1])


@given(questions, questions)
def test_features_are_symmetric_even_without_the_canonical_order(a, b):
    corpus = corpus_of([(a, b)])
    expected = matrix(corpus, LEXICON)
    corpus.first, corpus.second = corpus.second, corpus.first
    assert matrix(corpus, LEXICON) == pytest.approx(expected, abs=1e-4)


def test_a_word_outside_the_vocabulary_matches_only_itself():
    same, other = computed([("xyzzy", "xyzzy ?"), ("xyzzy", "plugh")])
    assert (same["tfidf_words"], same["match_worst_min"]) == pytest.approx((1, 1))
    assert (other["tfidf_words"], other["match_worst_max"]) == (0, 0)


def test_a_very_long_question_is_counted_whole():
    long = " ".join(f"w{number}" for number in range(10_000))
    (row,) = computed([(long, long + " cats")])
    assert (row["words_shared"], row["words_alone_max"]) == (10_000, 1)


def test_new_pairs_have_the_features_that_they_would_have_in_training():
    rng = np.random.default_rng(0)

    def pair():
        shared = [f"w{number}" for number in rng.zipf(1.2, 4)]
        return [" ".join([*shared, f"w{rng.zipf(1.2)}", f"w{rng.zipf(1.2)}"]) for _ in "ab"]

    trained, new = (corpus_of([pair() for _ in range(1500)]) for _ in "ab")
    lexicon = Lexicon.learn(trained, random_vectors(pa.array([f"w{n}" for n in range(99)])))
    before, after = text_features(trained, lexicon), text_features(new, lexicon)
    assert max(stats.ks_2samp(before[name], after[name]).statistic for name in NAMES) < 0.1
    as_format_2 = Lexicon(
        {key: one for key, one in lexicon.arrays.items() if key != "question_hashes"}
    )
    skewed = text_features(new, as_format_2)["rarest_shared_word"]
    assert stats.ks_2samp(before["rarest_shared_word"], skewed).statistic > 0.3
