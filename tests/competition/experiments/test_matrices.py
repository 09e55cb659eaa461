import json

import numpy as np
import pandas as pd
import pytest

from competition import run
from tests.support import (
    SAMPLE,
    TINY,
)

TRAIN, TEST = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("train", "test"))
SMALL = {"config": TINY, "vectors": "train", "device": "cpu"}


def metrics_of(folder):
    return json.loads((folder / "out" / "metrics.json").read_bytes())


def test_run_and_the_exported_matrix_match_the_command_line(qqp, rerun, tmp_path):
    result, out = run(TRAIN, TEST, cache=rerun / "cache", **SMALL), rerun / "out"
    pd.testing.assert_frame_equal(result.submission, pd.read_csv(out / "submission.csv"), atol=1e-6)
    assert result.scores == metrics_of(rerun)["models"]
    assert (
        result.importance["feature"].tolist()
        == pd.read_csv(out / "importance.csv")["feature"].tolist()
    )
    tested = pd.read_parquet(out / "test_predictions.parquet")
    assert result.model.predict(TEST) == pytest.approx(tested["text_stack"], abs=1e-5)

    qqp("features", "--from-run", out, "--output", tmp_path / "matrix")
    training, test = result.features()
    assert pd.read_parquet(tmp_path / "matrix/train.parquet").equals(training)
    assert pd.read_parquet(tmp_path / "matrix/test.parquet").equals(test)
    stack = result._outcome.last_stack
    assert 1 / (1 + np.exp(-stack.stack.score(dict(test.items())))) == pytest.approx(
        tested["final_stack"], abs=1e-5
    )
    hidden = pd.read_parquet(tmp_path / "matrix/known_fold_1.parquet")
    assert hidden.equals(result.features(1)[0][list(hidden)])
    assert not hidden.equals(training[list(hidden)])
    uses = pd.read_csv(tmp_path / "matrix/columns.csv").set_index("feature")["made_from_labels"]
    assert (uses["ratio"], uses["gru"][:11]) == ("No", "Out of fold")
    assert "would be lost" in qqp("features", "--from-run", out, "--output", out, status=2).err
