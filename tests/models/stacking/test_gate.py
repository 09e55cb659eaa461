import numpy as np
import pytest
from scipy.special import logit

from competition.models.stacking.gate import Gate, GateSettings, word_overlap
from tests.support import encode


def test_the_gate_passes_its_range_and_both_extremes_of_overlap():
    texts = [("a b c", "a b d")] * 3 + [("a b", "c d")] * 2 + [("a b c", "c b a"), ("a b", "a b")]
    pairs, _ = encode(texts)
    weight = dict(zip("abcd", pairs.word_idf, strict=True))
    expected = (weight["a"] + weight["b"]) / sum(weight.values())
    assert word_overlap(pairs)[[0, 3, 5]] == pytest.approx([expected, 0, 1], abs=1e-5)
    first_look = logit([0.1, 0.5, 0.95, 0.1, 0.01, 0.99, 0.99])
    gate = Gate(0.03, GateSettings(low=0.2, high=0.9, few_shared=0.25, most_shared=0.8))
    assert np.flatnonzero(gate.rows("gate", first_look, pairs)).tolist() == [1, 3, 5]
    assert np.flatnonzero(gate.rows("shortcut", first_look, pairs)).tolist() == [0, 1, 2, 3]


def test_the_gate_can_skip_uncertain_pairs_that_share_little():
    pairs, _ = encode([("a b c", "a b d"), ("a b", "c d"), ("a b c", "c b a")])
    gate = Gate(0.03, GateSettings(low=0.15, high=0.8, least_shared=0.1, most_shared=0.8))
    assert gate.rows("gate", logit([0.5, 0.5, 0.99]), pairs).tolist() == [True, False, True]
    assert gate.rows("shortcut", logit([0.5, 0.5, 0.99]), pairs).tolist() == [True, True, False]
