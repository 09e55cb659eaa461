import networkx as nx
import numpy as np
import pandas as pd
import pytest

from competition.models.evaluation.fold_checks import are_same_folds
from competition.models.evaluation.folds import assign_folds


def random_pairs(count, questions, seed=0):
    rng = np.random.default_rng(seed)
    hashes = rng.integers(2**64, size=questions, dtype=np.uint64)
    ends = rng.integers(questions, size=(2, count))
    ends[0, : count // 6] = 0  # a hub, which is too large for one fold
    return hashes[ends], rng.integers(2, size=count)


def test_a_small_set_shares_each_class_evenly():
    labels = (np.arange(1003) < 370).astype(int)
    questions = np.arange(2006, dtype=np.uint64).reshape(2, -1)
    folds = assign_folds(questions, labels, False, 5, seed=0)
    assert all(np.ptp(np.bincount(folds[labels == label])) <= 1 for label in (0, 1))
    assert not are_same_folds(folds, assign_folds(questions, labels, False, 5, seed=1))


def test_folds_by_question_keep_small_groups_whole_and_split_a_hub():
    first = np.append(np.repeat(np.arange(1, 201), 3), np.zeros(400, int))
    labels = np.random.default_rng(0).integers(2, size=1000)
    questions = np.array([first, 1000 + np.arange(1000)], np.uint64)
    folds = assign_folds(questions, labels, True, 5, seed=0)
    assert not np.ptp(folds[:600].reshape(200, 3), axis=1).any()
    assert all(np.ptp(np.bincount(folds[labels == label])) <= 2 for label in (0, 1))


@pytest.mark.parametrize("by_question", [False, True])
@pytest.mark.parametrize("count", [300, 6000])
def test_copies_in_either_order_move_no_pair_and_join_their_original(by_question, count):
    questions, labels = random_pairs(count, 4 * count)
    folds = assign_folds(questions, labels, by_question, 5, 0)
    copied = np.hstack([questions, questions[::-1], questions])
    assert np.array_equal(
        assign_folds(copied, np.tile(labels, 3), by_question, 5, 0), np.tile(folds, 3)
    )


@pytest.mark.parametrize("by_question", [False, True])
def test_a_large_sets_folds_ignore_the_labels_and_the_order_of_the_rows(by_question):
    questions, labels = random_pairs(6000, 24_000)
    folds = assign_folds(questions, labels, by_question, 5, 0)
    order = np.random.default_rng(1).permutation(len(labels))
    other_labels = random_pairs(6000, 24_000, seed=1)[1]
    moved = assign_folds(questions[:, order], other_labels, by_question, 5, 0)
    assert np.array_equal(moved, folds[order])
    assert np.bincount(folds) == pytest.approx([1200] * 5, rel=0.15)
    without_two = assign_folds(questions[:, :-2], labels[:-2], by_question, 5, 0)
    assert (without_two != folds[:-2]).mean() < 0.01


def test_a_few_large_components_still_fill_every_fold():
    first = np.repeat(np.arange(25), 200)
    questions = np.array([first, 100 + np.arange(5000)], np.uint64)
    folds = assign_folds(questions, np.arange(5000) % 2, True, 5, 0)
    assert np.bincount(folds).tolist() == [1000] * 5
    components = nx.connected_components(nx.Graph(questions.T.tolist()))
    component_of = {node: min(nodes) for nodes in components for node in nodes}
    assert pd.Series(folds).groupby([component_of[one] for one in first]).nunique().max() == 1
