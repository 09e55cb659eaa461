from pathlib import Path

import numpy as np

from competition import Index
from competition.models.pretrained.encoder import Encoder
from tests.support import sample_rows

QUESTIONS = list(dict.fromkeys(row[1] for row in sample_rows()[1:80]))


def test_a_list_that_grew_encodes_and_stores_only_its_new_rows(tiny_starter, monkeypatch):
    def vectors(questions, **options):
        return Index.build(questions, **options).contents.retrievers.dense.vectors

    expected = vectors(QUESTIONS)
    vectors(QUESTIONS[5:], cache="cache")
    (first,) = Path("cache").iterdir()
    embed, counts = Encoder.embed, []
    monkeypatch.setattr(
        Encoder, "embed", lambda *given: counts.append(len(given[1])) or embed(*given)
    )
    assert np.allclose(vectors(QUESTIONS, cache="cache"), expected, atol=1e-3)
    assert counts == [5]
    assert sum(path.stat().st_size for path in Path("cache").iterdir()) < 1.2 * first.stat().st_size
