import numpy as np
import pandas as pd
import pytest

from competition import InputError
from competition.reading.groups import read_training
from competition.reading.layout import Reading, parse_columns
from competition.reading.questions import table_source
from tests.support import SAMPLE

TRAIN = pd.read_csv(SAMPLE / "train.csv")
LINKS = pd.DataFrame({"anchor": TRAIN["question1"], "positive": TRAIN["question2"]})
FORMS = {
    "table": None,
    "csv": lambda table, path: table.to_csv(path),
    "parquet": lambda table, path: table.to_parquet(path),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "xlsx": lambda table, path: table.to_excel(path),
}


@pytest.fixture(params=FORMS)
def read(request, tmp_path):
    def read_in_this_form(table, columns=None):
        given = table
        if save := FORMS[request.param]:
            save(table, given := tmp_path / f"train.{request.param}")
        reading = Reading(columns=parse_columns(columns))
        return read_training(table_source(given, reading), reading)

    return read_in_this_form


@pytest.mark.parametrize("kind", [int, float, bool])
def test_anchors_beside_an_unread_score_are_refused_until_it_is_named(read, kind):
    table = LINKS.assign(valid=TRAIN["is_duplicate"].astype(kind))
    with pytest.raises(InputError, match=r"add label=valid to --columns.*add label=none"):
        read(table)
    assert read(table, "label=valid").labels.tolist() == TRAIN["is_duplicate"].tolist()
    assert len(read(table, "label=none").links) == len(table)


def test_a_few_spoiled_cells_do_not_hide_a_score(read):
    scores = TRAIN["is_duplicate"].astype(str)
    scores[:3] = ["#N/A", "about 1", "inf"]
    with pytest.raises(InputError, match="label=score"):
        read(LINKS.assign(score=scores))


def test_ids_constants_and_texts_are_no_reason_to_refuse_or_warn(read, caplog):
    others = {
        "qid1": TRAIN.index // 2,
        "#2 ID": TRAIN.index // 3,
        "threadId": TRAIN.index % 7,
        "ticket": TRAIN.index * 3 + 1000,
        "score": 1.0,
        "topic": np.where(TRAIN.index % 2, (TRAIN.index % 5).astype(str), "cars"),
        "empty": None,
        "vector": [[0.5, row] for row in TRAIN.index],
    }
    assert len(read(LINKS.assign(**others)).links) == len(LINKS)
    assert not caplog.text


def test_weights_are_named_in_one_line(read, caplog):
    weights = {"sample_weight": np.linspace(0.1, 1, len(TRAIN)), "votes": TRAIN.index % 3}
    read(TRAIN.assign(**weights))
    read(LINKS.assign(negative="Why not?", **weights))
    groups = pd.DataFrame({"question": TRAIN["question1"].unique()[:9], "topic": [*"abc"] * 3})
    read(groups.assign(sample_weight=0.5 + groups.index, votes=groups.index % 2), "group=topic")
    assert caplog.text.count("does not use the column(s) 'sample_weight', 'votes'.") == 3
