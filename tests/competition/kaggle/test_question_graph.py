"""The graph of the training and test pairs."""

import numpy as np
import pandas as pd

from competition.features.graph import from_labels
from competition.kaggle.question_graph import QuestionGraph
from competition.reading.input_files import InputFile
from competition.reading.layout import Reading
from competition.reading.pairs import read_pairs


def test_components_with_no_training_pair_change_no_feature_from_labels(tmp_path):
    rng = np.random.default_rng(0)
    tables = []
    for name, questions in (("train", 150), ("test", 900)):
        ends = rng.integers(questions, size=(300, 2))
        frame = pd.DataFrame(ends, columns=["question1", "question2"]).map("Why {}?".format)
        frame.assign(is_duplicate=rng.integers(2, size=300)).to_csv(tmp_path / name, index=False)
        tables.append(read_pairs(InputFile(tmp_path / name), Reading(), "labelled"))
    whole = QuestionGraph(*tables, *rng.normal(size=(2, 300)))
    part, weights = whole.around_training_pairs()
    assert part.size < whole.graph.size
    folds = np.arange(300) % 3
    found = from_labels.by_fold(part, weights, whole.labels, folds, 1)
    expected = from_labels.by_fold(whole.graph, whole.weights, whole.labels, folds, 1)
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), check_exact=True)
