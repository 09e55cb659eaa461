import pandas as pd
from sklearn.metrics import log_loss

from tests.support import run_options


def kept(folder, name, table="oof"):
    return pd.read_parquet(folder / "out" / "history" / name / f"{table}.parquet")


def test_a_log_with_notes_gains_columns_and_loses_nothing(qqp, rerun):
    log = rerun / "out" / "runs.csv"
    log.write_bytes(b"time;changed_settings;my note;final_stack\r\nearlier;;caf\xe9;0.5\r\n")
    qqp(*run_options(rerun, name="later"))
    runs = pd.read_csv(log, sep=";", encoding="cp1252", keep_default_na=False)
    assert runs[["my note", "name"]].to_numpy().tolist() == [["café", ""], ["", "later"]]
    rows = kept(rerun, "later")
    assert runs["final_stack"].tolist() == [
        0.5,
        round(log_loss(rows["is_duplicate"], rows["final_stack"]), 5),
    ]
