import pandas as pd

from competition import pair_features
from tests.support import (
    SAMPLE,
)

TRAIN, TEST = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("train", "test"))


def test_pair_features_match_the_command(qqp, tmp_path):
    qqp("features", SAMPLE / "test.csv", "--output", tmp_path / "f.parquet", "--vectors", "train")
    found = pair_features(TEST.set_index(TEST.index + 7), vectors="train")
    assert found.index[0] == 7
    assert found.reset_index(drop=True).equals(
        pd.read_parquet(tmp_path / "f.parquet").drop(columns="id")
    )
