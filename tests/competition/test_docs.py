import re
import shlex
import shutil

import pandas as pd
import pytest

from competition.columns.catalogue import fixed_features
from competition.nested_settings import flattened
from competition.settings import build_settings
from tests.support import ROOT, SAMPLE

SETTINGS = (ROOT / "docs" / "settings.md").read_text("utf-8")


def test_the_docs_cover_every_feature():
    manual = (ROOT / "docs" / "features.md").read_text("utf-8")
    for name, _, meaning in fixed_features():
        assert f"| `{name}` | {meaning} |" in manual


def documented_settings(manual):
    """Return the first cells' names in each table of settings, under each of its sections."""
    names = set()
    for part in manual.split("\n## "):
        listed = re.search(r"^Sections?: (.*)", part, re.MULTILINE)
        prefixes = [f"{name}." for name in re.findall("`(.*?)`", listed[1])] if listed else [""]
        table = "".join(re.findall(r"^\| Setting \| Meaning \|\n((?:\|.*\n)+)", part, re.MULTILINE))
        cells = " ".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE))
        names |= {prefix + name for prefix in prefixes for name in re.findall("`(.*?)`", cells)}
    return names - {"cross_encoders.NAME"}


def test_the_docs_list_every_setting_under_its_own_section_and_no_other():
    assert documented_settings(SETTINGS) == set(flattened(build_settings().model_dump()))


def test_one_sections_setting_does_not_stand_for_anothers():
    without_one = re.sub(r"\| `l2` \| The GRU paper.*\n", "", SETTINGS)
    assert "gru.l2" in documented_settings(SETTINGS) - documented_settings(without_one)
    assert "text_stack.xgboost.l2" in documented_settings(without_one)


def loop_in_the_docs(language):
    manual = (ROOT / "docs" / "tuning.md").read_text("utf-8")
    return re.search(f"```{language}\n(.*?)```", manual, re.DOTALL)[1]


@pytest.mark.slow
def test_the_loop_in_the_docs_runs_from_the_shell(qqp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in re.findall(r"^\$ (.*)", loop_in_the_docs("console"), re.MULTILINE):
        program, *words = shlex.split(line)
        if program == "echo":
            (tmp_path / words[-1]).write_text(words[0])
        elif program == "head":
            assert "reason" in pd.read_csv(words[0])
        else:
            qqp(*words)
    made, kept = (tmp_path / "submissions" / one / "submission.csv" for one in ("", "history/lean"))
    assert made.read_bytes() == kept.read_bytes()


@pytest.mark.slow
def test_the_loop_in_the_docs_runs_from_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLE, "data")
    monkeypatch.setattr("competition.inputs.find_vectors", lambda *_: None)  # no download
    names = {}
    exec(loop_in_the_docs("python"), names)
    loss = names["again"].scores["final_stack"]["log_loss"]
    assert loss == names["board"]["log_loss"].min()
    assert names["model"].scores["text_stack"] == names["again"].scores["text_stack"]
    assert len(names["trials"]) == 8
