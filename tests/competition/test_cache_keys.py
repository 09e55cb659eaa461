"""Whatever can change a result changes its key."""

import ast
import gc
import importlib
import pkgutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from numba.core.dispatcher import Dispatcher

import competition
from competition.runtime import digests
from tests.support import contents, run_options


@pytest.fixture
def edit(monkeypatch):
    """Make the digests see a line added to one of our modules."""

    def add_line(module, tmp_path, line="EDITED = True"):
        find = digests._source_of
        (tmp_path / "edited.py").write_text(f"{find(module).read_text('utf-8')}\n{line}", "utf-8")
        monkeypatch.setattr(
            digests,
            "_source_of",
            lambda name: tmp_path / "edited.py" if name == module else find(name),
        )
        digests._digest_modules.cache_clear()

    yield add_line
    digests._digest_modules.cache_clear()


@pytest.mark.parametrize(
    "statement",
    [
        "import competition.models.folds",
        "import competition.models.folds as folds",
        "from competition.models import folds",
        "from competition.models.folds import grouped_folds",
        "from . import folds",
        "def later():\n    from ..models.folds import grouped_folds",
    ],
)
def test_every_form_of_import_is_followed(edit, tmp_path_factory, statement):
    edit("competition.models.prior", tmp_path_factory.mktemp("a"), statement)
    before = digests.code_digest("competition.models.prior")
    edit("competition.models.folds", tmp_path_factory.mktemp("b"), "# only a comment")
    assert digests.code_digest("competition.models.prior") == before
    edit("competition.models.folds", tmp_path_factory.mktemp("c"))
    assert digests.code_digest("competition.models.prior") != before


def test_a_missing_module_is_an_error():
    with pytest.raises(ModuleNotFoundError):
        digests.code_digest("competition.models.renamed")


@pytest.mark.parametrize(
    ("module", "redone", "kept"),
    [
        ("training.fold_fit", {"gru", "attention", "ngram"}, {"lexicon", "features"}),
        ("training.booster_fit", {"lightgbm", "xgboost"}, {"gru", "ngram"}),
        ("serving.scorer", {"test"}, {"gru", "lightgbm"}),
        ("models.neural.scoring", {"held_out", "test"}, {"gru", "attention"}),
        ("models.gru", {"gru"}, {"attention", "ngram"}),
        ("features.graph.triangles", {"known", "lightgbm"}, {"gru", "features"}),
        ("features.text.fuzzy", {"features", "test"}, {"gru", "lexicon"}),
    ],
)
def test_an_edit_redoes_its_own_stages_alone(qqp, edit, rerun, tmp_path, module, redone, kept):
    before = set(contents(rerun / "cache"))
    edit(f"competition.{module}", tmp_path)
    qqp(*run_options(rerun))
    new = {path.name.split("-")[0] for path in set(contents(rerun / "cache")) - before}
    assert redone <= new
    assert not kept & new


def test_compiled_loops_use_nothing_from_another_file():
    """Numba's cache would go on running the old code after that file changed."""
    checked = 0
    for found in pkgutil.walk_packages(competition.__path__, "competition."):
        module = importlib.import_module(found.name)
        tree = ast.parse(digests._source_of(found.name).read_bytes())
        ours = [one for one in tree.body if getattr(one, "module", "").startswith("competition")]
        imported = {name.asname or name.name for one in ours for name in one.names}
        for function in tree.body:
            if isinstance(getattr(module, getattr(function, "name", ""), None), Dispatcher):
                nodes = [node for line in function.body for node in ast.walk(line)]
                used = {node.id for node in nodes if isinstance(node, ast.Name)}
                assert used & imported <= {"Array"}, function.name
                checked += 1
    assert checked > 15


def test_digests_are_those_that_stored_manifests_and_studies_hold():
    parts = np.arange(6, dtype=np.int8).reshape(2, 3), pa.array(["Où?", ""]), {"a": 0.5}, None
    assert digests.digest(*parts) == "a8e5a719315cf76f877d7164"


def test_threads_may_digest_code_at_once():
    """A collection in the middle of one thread's parse can hand over to another's."""

    def from_depth(depth):
        return from_depth(depth - 1) if depth else digests.code_digest("competition.models.gru")

    def hand_over(phase, info):
        time.sleep(1e-4)

    expected = from_depth(0)
    digests._digest_modules.cache_clear()
    gc.callbacks.append(hand_over)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(from_depth, range(4))) == {expected}
    finally:
        gc.callbacks.remove(hand_over)
