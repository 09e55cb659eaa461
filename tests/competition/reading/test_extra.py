import pandas as pd

from tests.support import SAMPLE, run_options


def test_every_extra_is_used(qqp, rerun):
    options = []
    for number in (2, 3):
        options.append("--extra")
        for name, key in (("train", "id"), ("test", "test_id")):
            ids = pd.read_csv(SAMPLE / f"{name}.csv")[key]
            options.append(rerun / f"{name}{number}.csv")
            pd.DataFrame({"id": ids, "mine": ids % number}).to_csv(options[-1], index=False)
    qqp(*run_options(rerun), *options)
    features = pd.read_csv(rerun / "out" / "importance.csv").query("family == 'extra'")["feature"]
    assert sorted(features) == ["mine", "mine_2"]
    assert "two files" in qqp(*run_options(rerun), *options[:2], status=2).err
