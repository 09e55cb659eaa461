import io
import re
import subprocess
import sys

import pytest

from competition.cli import main
from tests.support import (
    ROOT,
)


def test_redirected_results_are_utf_8_whatever_the_code_page(finished, tmp_path, monkeypatch):
    (tmp_path / "q.txt").write_text("What does 🙂 mean?\n", "utf-8")
    written = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written, "cp1252", write_through=True))
    with pytest.raises(SystemExit, match="0"):
        main(["dedupe", str(tmp_path / "q.txt"), "--model", str(finished / "out/model")])
    assert "What does 🙂 mean?" in written.getvalue().decode("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["runs", "importance", "compare"])
def test_looking_loads_no_heavy_library(history, command):
    command = [sys.executable, "-X", "importtime", ROOT / "run_all.py", command, "--out", history]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.search(r"\| +(torch|numba|lightgbm|sklearn|scipy\.stats)$", imports, re.MULTILINE)


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", ROOT / "run_all.py", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in result.stdout
    assert not re.search(r"\| +(torch|numpy|pandas)$", result.stderr, re.MULTILINE)
