import json
import os
import shutil
from typing import NamedTuple

import pytest
from hypothesis import settings
from matplotlib.figure import Figure

from competition import Model
from competition.cli import main
from competition.columns.starter import INPUTS
from competition.serving import starter
from tests.support import run_options, save_encoder, save_entailment

# The tests compare bytes, so `auto` must mean the CPU. `make gpu-check` is for the GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
# No test reaches the hub, or what this machine has kept from it.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_CACHE"] = os.path.join(os.path.dirname(__file__), "no-hub-cache")

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def qqp(capsys):
    """Run the command line in this process, and check its exit status."""

    def invoke(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        result = Result(ended.value.code, *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return invoke


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A folder with the `out` and `cache` of a tiny run. Tests must not change it."""
    folder = tmp_path_factory.mktemp("finished")
    with pytest.raises(SystemExit, match="0"):
        main(run_options(folder))
    return folder


@pytest.fixture
def rerun(finished, tmp_path):
    """A private copy of `finished`."""
    return shutil.copytree(finished, tmp_path / "rerun")


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def model(finished):
    return Model.load(finished / "out" / "model", device="cpu")


@pytest.fixture(scope="session")
def tiny_entailment(tmp_path_factory, tiny_encoder):
    return save_entailment(tmp_path_factory.mktemp("entailment"), tiny_encoder)


@pytest.fixture(autouse=True)
def charts_only_where_checked(request, monkeypatch):
    """Rendering the charts is half of a tiny run's time. `finished` and marked tests do render."""
    if not request.node.get_closest_marker("charts"):
        monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


@pytest.fixture
def tiny_starter(tiny_encoder, tiny_entailment, tmp_path, monkeypatch):
    """The shipped starter with tiny networks. A cosine of 0.85 is even odds."""
    coefficients = json.loads(starter.COEFFICIENTS.read_bytes())
    coefficients |= {"encoder": tiny_encoder, "entailment": tiny_entailment, "intercept": -17}
    coefficients["window"] = 48  # the tiny networks have 100 positions
    coefficients["weights"] = dict.fromkeys(INPUTS, 0.01) | {"starter_cosine": 20}
    (tmp_path / "starter.json").write_text(json.dumps(coefficients))
    monkeypatch.setattr(starter, "COEFFICIENTS", tmp_path / "starter.json")
    monkeypatch.chdir(tmp_path)
    return Model.starter()
