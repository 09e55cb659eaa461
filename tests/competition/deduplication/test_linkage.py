import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from sklearn import metrics

from competition.deduplication.linkage import Links, link_groups, pair_f1


@given(st.integers(0, 1000), st.floats(-1, 1))
def test_with_every_pair_scored_linkage_is_scipys(seed, cut):
    rng = np.random.default_rng(seed)
    first, second = np.triu_indices(12, 1)
    logits, vectors = rng.normal(size=len(first)), rng.normal(size=(12, 3)) / 3
    found = link_groups(12, Links(first, second, logits), cut, vectors, slope=2)
    expected = hierarchy.fcluster(hierarchy.average(9 - logits), 9 - cut, "distance")
    assert metrics.rand_score(found, expected) == 1
    true = rng.integers(3, size=12)
    called, right = found[first] == found[second], true[first] == true[second]
    assert pair_f1(found, true) == pytest.approx(metrics.f1_score(right, called))


@pytest.mark.parametrize("vectors", [None, np.repeat([[1, 0], [0.6, 0.8]], 3, axis=0)])
def test_one_wrong_pair_does_not_chain_two_groups(vectors):
    first, second = np.array([(0, 1), (0, 2), (1, 2), (3, 4), (3, 5), (4, 5), (2, 3)]).T
    if vectors is not None:  # the two that are linked lean toward each other
        vectors[2], vectors[3] = (0.96, 0.28), (0.8, 0.6)
    links = Links(first, second, np.array([8.0] * 6 + [2]))
    assert link_groups(6, links, 0, vectors, slope=20).tolist() == [0, 0, 0, 3, 3, 3]
