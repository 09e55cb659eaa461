import shutil

import numpy as np
import pandas as pd
import pytest

from competition.cli import main
from tests.support import SAMPLE, run_options


@pytest.fixture(scope="session")
def history(finished, tmp_path_factory):
    """An `out` with an unnamed run, and then those named `lean` and `leaky`. Do not change it."""
    folder = shutil.copytree(finished, tmp_path_factory.mktemp("history") / "runs")
    train, test = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("train", "test"))
    noise = np.random.default_rng(0).random(len(train)) / 10
    train[["id"]].assign(mine=train["is_duplicate"] * 0.9 + noise).to_csv(folder / "a.csv")
    test[["test_id"]].assign(mine=0.5).to_csv(folder / "b.csv")
    leaky = [
        *run_options(folder, name="leaky"),
        "--trust-extra",
        "--extra",
        f"{folder}/a.csv",
        f"{folder}/b.csv",
    ]
    for options in (run_options(folder, name="lean", models="ngram", seed=3), leaky):
        with pytest.raises(SystemExit, match="0"):
            main(options)
    return folder / "out"
