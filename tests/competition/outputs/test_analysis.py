import re

import pandas as pd
from sklearn.metrics import log_loss

from tests.support import SAMPLE


def test_mistakes_and_slices(finished):
    pairs = pd.read_csv(SAMPLE / "train.csv")
    rows = pd.read_parquet(finished / "out" / "oof.parquet")
    gaps = abs(rows["final_stack"] - rows["is_duplicate"]).sort_values(
        ascending=False, kind="stable"
    )
    listed = pd.read_csv(finished / "out" / "mistakes.csv")
    assert listed["question2"].tolist() == pairs["question2"][gaps[gaps > 0.5].index].tolist()

    ends = pairs.assign(fold=rows["fold"]).melt(["id", "fold"], ["question1", "question2"])
    seen = (ends.groupby("value")["fold"].transform("nunique") > 1).groupby(ends["id"]).any()
    new = rows[~seen]
    page = (finished / "out" / "report.html").read_text("utf-8")
    loss = log_loss(new["is_duplicate"], new["text_stack"])
    assert re.search(rf"Neither</td><td>{len(new)}</td>.*<td>{loss:.4f}</td>", page)
