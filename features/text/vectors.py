"""Word-vector similarities: between the mean vectors, and word by word."""

import numpy as np

from competition.features import bags
from competition.features.arrays import Array, Columns, both_meanings, both_sides
from competition.features.compiled import compiled, in_blocks
from competition.features.text.pairs import FeatureContext

MAX_WORDS = 128  # matching word by word is quadratic in length
SIMD = {"reassoc", "contract"}  # all that it takes to vectorise a sum

MEANS = {
    "overlap_score": "Mean dot product of all pairs of unit word vectors, one from each question",
    "mean_cosine": "Cosine of the mean word vectors",
    "mean_euclidean": "Euclidean distance of the mean word vectors",
    "mean_manhattan": "Manhattan distance of the mean word vectors",
    "idf_mean_dot": "Dot product of the IDF-weighted mean vectors",
    "idf_mean_cosine": "Cosine of the IDF-weighted mean vectors",
    "idf_mean_euclidean": "Euclidean distance of the IDF-weighted mean vectors",
    "idf_mean_manhattan": "Manhattan distance of the IDF-weighted mean vectors",
}
MATCHES = {
    "match_mean": "Mean cosine of each word's best match in the other question",
    "match_worst": "Cosine of the word that is matched worst",
    "match_idf": "IDF-weighted mean best match: the relaxed word mover's similarity",
    "match_unshared": "IDF-weighted mean best match of the words in one question only",
    "match_missing": "Summed IDF, each times its word's distance from its best match",
    "match_reversals": "Times that the next shared word comes earlier in the other question",
}
MEANINGS = MEANS | both_meanings(MATCHES)


def compute(pairs: FeatureContext) -> Columns:
    bag = bags.words(pairs.corpus)
    vectors = pairs.lexicon.vectors(pairs.corpus)
    means = np.zeros((len(MEANS), len(pairs.first)), np.float32)
    matches = np.zeros((len(MATCHES), 2, len(pairs.first)), np.float32)
    idf = pairs.lexicon.idf("words", bag.hashes)
    known = vectors.any(axis=1)
    words = bag.terms, bag.offsets, vectors, known, idf
    in_blocks(
        _compare,
        len(pairs.first),
        *words,
        pairs.first,
        pairs.second,
        pairs.uncounted,
        means,
        matches,
    )
    columns = dict(zip(MEANS, means, strict=True))
    for name, sides in zip(MATCHES, matches, strict=True):
        columns |= both_sides(name, *sides)
    return columns


@compiled()
def _compare(
    start: int,
    stop: int,
    terms: Array,
    offsets: Array,
    vectors: Array,
    known: Array,
    idf: Array,
    first: Array,
    second: Array,
    uncounted: Array,
    means: Array,
    matches: Array,
) -> None:
    for pair in range(start, stop):
        a = terms[offsets[first[pair]] : offsets[first[pair] + 1]]
        b = terms[offsets[second[pair]] : offsets[second[pair] + 1]]
        distinct = first[pair] != second[pair]
        idf_a = _token_idf(a, b, idf, uncounted[0, pair], distinct * uncounted[1, pair])
        idf_b = _token_idf(b, a, idf, uncounted[1, pair], distinct * uncounted[0, pair])

        means_a, means_b = _means(a, vectors, known, idf_a), _means(b, vectors, known, idf_b)
        _compare_means(means_a[0], means_b[0], means[:4, pair])
        _compare_means(means_a[1], means_b[1], means[4:, pair])
        a, b = a[:MAX_WORDS], b[:MAX_WORDS]
        if len(a) and len(b):
            cosines = _cosines(a, b, vectors)
            _best_matches(a, b, cosines, idf_a, matches[:, 0, pair])
            _best_matches(b, a, cosines.T, idf_b, matches[:, 1, pair])


@compiled()
def _token_idf(words: Array, others: Array, idf: Array, own_count: int, other_count: int) -> Array:
    """Each token's IDF, with the pair's own questions counted. See `Lexicon.idf`."""
    weights = np.empty(len(words))
    for i, word in enumerate(words):
        is_shared = other_count > 0 and word in others[:MAX_WORDS]
        weights[i] = idf[word, own_count + is_shared]
    return weights


@compiled(fastmath=SIMD)
def _means(words: Array, vectors: Array, known: Array, idf: Array) -> Array:
    """The plain and the IDF-weighted mean of the words that have a vector."""
    means = np.zeros((2, vectors.shape[1]), np.float32)
    count = total_idf = 0.0
    for i, word in enumerate(words):
        count += known[word]
        total_idf += known[word] * idf[i]
    if count:
        for i, word in enumerate(words):
            plain = np.float32(1 / count)
            weighted = np.float32(idf[i] / total_idf)
            for k in range(vectors.shape[1]):
                means[0, k] += plain * vectors[word, k]
                means[1, k] += weighted * vectors[word, k]
    return means


@compiled(fastmath=SIMD)
def _compare_means(u: Array, v: Array, out: Array) -> None:
    dot = u_square = v_square = squared = absolute = 0.0
    for k in range(len(u)):
        dot += u[k] * v[k]
        u_square += u[k] * u[k]
        v_square += v[k] * v[k]
        squared += (u[k] - v[k]) ** 2
        absolute += abs(u[k] - v[k])
    out[0] = dot
    out[1] = dot / max(np.sqrt(u_square * v_square), 1e-12)
    out[2] = np.sqrt(squared)
    out[3] = absolute


@compiled(fastmath=SIMD)
def _cosines(a: Array, b: Array, vectors: Array) -> Array:
    cosines = np.empty((len(a), len(b)), np.float32)
    for i in range(len(a)):
        for j in range(len(b)):
            dot = np.float32(0)
            for k in range(vectors.shape[1]):
                dot += vectors[a[i], k] * vectors[b[j], k]
            cosines[i, j] = 1 if a[i] == b[j] else dot  # a word with no vector matches itself
    return cosines


@compiled()
def _best_matches(words: Array, others: Array, cosines: Array, idf: Array, out: Array) -> None:
    total = total_idf = weighted = alone_idf = alone_weighted = reversals = 0.0
    worst = 1.0
    previous_place = -1
    for i, word in enumerate(words):
        best = -1.0
        place = -1
        for j, other in enumerate(others):
            best = max(best, cosines[i, j])
            if place < 0 and other == word:
                place = j
        total += best
        worst = min(worst, best)
        total_idf += idf[i]
        weighted += idf[i] * best
        if place < 0:
            alone_idf += idf[i]
            alone_weighted += idf[i] * best
        else:
            reversals += place < previous_place
            previous_place = place
    out[0] = total / len(words)
    out[1] = worst
    out[2] = weighted / total_idf
    out[3] = alone_weighted / alone_idf if alone_idf else 1
    out[4] = alone_idf - alone_weighted
    out[5] = reversals
