import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from competition import InputError, blend
from competition.models.stacking.blend import held_out_blend, mixing_weights


@pytest.mark.slow
def test_your_own_model_joins_a_blend(qqp, history, tmp_path):
    rows = pd.read_parquet(history / "history" / "lean" / "oof.parquet")
    tested = pd.read_parquet(history / "history" / "lean" / "test_predictions.parquet")
    mine = rows[["id", "fold", "is_duplicate"]].assign(p=0.2 + 0.6 * rows["is_duplicate"])[::-1]
    mine.to_csv(tmp_path / "mine.csv", index=False)
    tested[["test_id"]].assign(is_duplicate=0.3).to_csv(tmp_path / "test.csv", index=False)
    extra = "--extra", tmp_path / "mine.csv", tmp_path / "test.csv"
    said = qqp(
        "blend",
        "lean",
        *extra,
        "--trust-extra",
        "--out",
        history,
        "--output",
        tmp_path / "blend.csv",
    ).out
    assert "No verdict" in said

    table = blend(["lean"], extra=extra[1:], trust_extra=True, out=history)
    assert table.loc["mine.csv", "log_loss"] == pytest.approx(
        log_loss(mine["is_duplicate"], mine["p"])
    )
    odds = (tested["final_stack"] / (1 - tested["final_stack"])) ** table.loc["lean", "weight"]
    odds *= (0.3 / 0.7) ** table.loc["mine.csv", "weight"]
    written = pd.read_csv(tmp_path / "blend.csv")["is_duplicate"]
    assert written.to_numpy() == pytest.approx((odds / (1 + odds)).to_numpy(), abs=1e-5)

    backwards = (
        rows[["id"]].assign(p=1 - rows["ngram"]),
        tested[["test_id"]].assign(p=1 - tested["ngram"]),
    )
    assert (
        "lean takes all the weight"
        in blend(["lean"], extra=backwards, out=history).attrs["verdict"]
    )
    with pytest.raises(InputError, match="must be a probability"):
        blend(["lean"], extra=(mine.assign(p=2.5), backwards[1]), out=history)


def test_a_blends_loss_is_not_fitted_on_its_own_rows():
    rng = np.random.default_rng(0)
    true, noise = rng.normal(0, 2, (2, 20_000))
    labels, folds = (rng.random(len(true)) < expit(true)).astype(int), np.arange(len(true)) % 3
    logits = np.column_stack([true + noise, true - 3 * noise, -true])
    assert mixing_weights(logits, labels) == pytest.approx([0.75, 0.25, 0], abs=0.02)
    one, other = (held_out_blend(logits, given, folds) for given in (labels, labels ^ (folds == 0)))
    assert np.array_equal(one[folds == 0], other[folds == 0])
    assert not np.array_equal(one, other)
