import errno
from pathlib import Path

import pandas as pd

from tests.support import run_options


def test_read_only_or_damaged_history_does_not_spoil_the_next_run(qqp, rerun, monkeypatch):
    (earlier,) = rerun.glob("out/history/*/questions-*")
    earlier.chmod(0o444)
    usual_open = Path.open

    def open_as_any_user(path, mode="r", *arguments, **options):  # root may write to anything
        if "+" in mode and not path.stat().st_mode & 0o200:
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return usual_open(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_as_any_user)
    qqp(*run_options(rerun, name="second"))
    earlier.chmod(0o644)
    earlier.write_bytes(b"damaged")
    qqp(*run_options(rerun, name="third"))
    assert len(pd.read_parquet(rerun / "out/history/third" / earlier.name)) == 212
    assert "third is not clearly" in qqp("compare", "--out", rerun / "out").out
