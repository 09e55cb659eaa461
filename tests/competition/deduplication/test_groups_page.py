from pathlib import Path

import pytest

from competition import InputError, dedupe
from tests.support import sample_rows

QUESTIONS = list(dict.fromkeys(row[1] for row in sample_rows()[1:80]))


def test_a_report_replaces_only_our_own_page(tiny_starter):
    for _ in range(2):
        dedupe(QUESTIONS[:3], report="groups.html")
    Path("mine.html").write_text("<p>Mine</p>")
    with pytest.raises(InputError, match="did not write it"):
        dedupe(QUESTIONS[:3], report="mine.html")
    assert Path("mine.html").read_text() == "<p>Mine</p>"
