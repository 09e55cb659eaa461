import re

import pandas as pd
from sklearn.metrics import log_loss

from tests.support import config_with, run_options


def test_the_logged_fold_losses_average_all_seeds(qqp, tmp_path):
    config = config_with(tmp_path, "seeds = 2")
    said = qqp(*run_options(tmp_path, config=config, models="ngram")).err
    folds = pd.read_parquet(tmp_path / "out" / "oof.parquet").groupby("fold")
    expected = [f"{log_loss(rows['is_duplicate'], rows['ngram']):.4f}" for _, rows in folds]
    assert re.findall(r"ngram, fold \d: held-out log loss (\S+)", said) == expected
