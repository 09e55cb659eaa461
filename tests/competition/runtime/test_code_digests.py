"""Whatever can change a result changes its key."""

import ast
import gc
import importlib
import pkgutil
import shutil
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from numba.core.dispatcher import Dispatcher

import competition
from competition import train
from competition.columns.jobs import Chunk, score_chunk
from competition.runtime import code_digests, digests, imported
from competition.runtime.jobs import Work
from competition.runtime.workers import Processes
from tests.support import ROOT, SAMPLE, TINY, contents, python, run_options, save_encoder


@pytest.fixture
def edit(monkeypatch):
    """Act as if one of our modules had been imported with a line added."""

    def add_line(module, line="EDITED = True"):
        source = imported.source_on_disk(module) + f"\n{line}".encode()
        monkeypatch.setitem(imported._sources, module, source)

    return add_line


@pytest.mark.parametrize(
    "statement",
    [
        "import competition.models.evaluation.folds",
        "import competition.models.evaluation.folds as folds",
        "from competition.models.evaluation import folds",
        "from competition.models.evaluation.folds import assign_folds",
        "from ..evaluation import folds",
        "def later():\n    from ...models.evaluation.folds import assign_folds",
    ],
)
def test_every_form_of_import_is_followed(edit, statement):
    edit("competition.models.stacking.prior", statement)
    before = code_digests.code_digest("competition.models.stacking.prior")
    edit("competition.models.evaluation.folds", "# only a comment")
    assert code_digests.code_digest("competition.models.stacking.prior") == before
    edit("competition.models.evaluation.folds")
    assert code_digests.code_digest("competition.models.stacking.prior") != before


def test_a_missing_module_is_an_error():
    with pytest.raises(ModuleNotFoundError):
        code_digests.code_digest("competition.models.renamed")


@pytest.mark.parametrize(
    ("module", "redone", "kept"),
    [
        ("training.fold_fit", {"gru", "attention", "ngram"}, {"lexicon", "features"}),
        ("training.booster_fit", {"lightgbm", "xgboost"}, {"gru", "ngram"}),
        ("columns.base_models", {"test_models"}, {"gru", "lightgbm"}),
        ("models.neural.scoring", {"gru", "test_models"}, {"ngram", "features"}),
        ("models.base.gru", {"gru"}, {"attention", "ngram"}),
        ("features.graph.triangles", {"known"}, {"gru", "features", "lightgbm"}),
        ("features.text.fuzzy", {"features", "test_features"}, {"gru", "lexicon", "test_models"}),
    ],
)
@pytest.mark.slow
def test_an_edit_redoes_its_own_stages_alone(qqp, edit, rerun, module, redone, kept):
    before = set(contents(rerun / "cache"))
    edit(f"competition.{module}")
    qqp(*run_options(rerun))
    new = {path.name.split("-")[0] for path in set(contents(rerun / "cache")) - before}
    assert redone <= new
    assert not kept & new


def test_compiled_loops_use_nothing_from_another_file():
    """Numba's cache would go on running the old code after that file changed."""
    checked = 0
    for found in pkgutil.walk_packages(competition.__path__, "competition."):
        module = importlib.import_module(found.name)
        tree = ast.parse(imported.source_on_disk(found.name))
        ours = [one for one in tree.body if getattr(one, "module", "").startswith("competition")]
        names = {name.asname or name.name for one in ours for name in one.names}
        for function in tree.body:
            if isinstance(getattr(module, getattr(function, "name", ""), None), Dispatcher):
                nodes = [node for line in function.body for node in ast.walk(line)]
                used = {node.id for node in nodes if isinstance(node, ast.Name)}
                assert used & names <= {"Array"}, function.name
                checked += 1
    assert checked > 15


def test_digests_are_those_that_stored_manifests_and_studies_hold():
    parts = np.arange(6, dtype=np.int8).reshape(2, 3), pa.array(["Où?", ""]), {"a": 0.5}, None
    assert digests.digest(*parts) == "a8e5a719315cf76f877d7164"


def test_threads_may_digest_code_at_once():
    """A collection in the middle of one thread's parse can hand over to another's."""

    def from_depth(depth):
        return (
            from_depth(depth - 1)
            if depth
            else code_digests.code_digest("competition.models.base.gru")
        )

    def hand_over(phase, info):
        time.sleep(1e-4)

    expected = from_depth(0)
    code_digests._analyse.cache_clear()
    gc.callbacks.append(hand_over)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(from_depth, range(4))) == {expected}
    finally:
        gc.callbacks.remove(hand_over)


@pytest.mark.slow
def test_a_file_edited_after_its_import_keeps_the_imported_codes_key(tmp_path):
    shutil.copytree(ROOT / "competition", tmp_path / "competition")
    script = """
        import importlib, pathlib
        from competition.models.stacking import prior
        from competition.runtime.code_digests import code_digest

        path = pathlib.Path(prior.__file__)
        path.write_text(path.read_text() + "EDITED = True")
        print(code_digest(prior.__name__))
        importlib.reload(prior)
        print(code_digest(prior.__name__))
    """
    imported_key, reloaded_key = python(script, tmp_path, tmp_path).split()
    assert imported_key == code_digests.code_digest("competition.models.stacking.prior")
    assert reloaded_key != imported_key


def test_a_docstring_changes_no_key(monkeypatch):
    module = "competition.models.base.gru"
    before, source = code_digests.code_digest(module), imported.source_on_disk(module)
    monkeypatch.setitem(imported._sources, module, source.replace(b"Equations 1", b"Formulas 1"))
    assert imported.imported_source(module) != source
    assert code_digests.code_digest(module) == before


def test_workers_never_run_newer_code_than_their_parent(edit, model, caplog):
    edit(score_chunk.__module__)
    chunk = Chunk(pa.array(["Why?"]), pa.array(["How?"]))
    ((_, columns),) = Processes(2).map(score_chunk, model.sources, [Work(chunk)], lambda done: None)
    assert {"gru", "attention", "ngram"} < set(columns)
    assert "goes on in one process" in caplog.text


@pytest.mark.slow
def test_a_backbone_that_changes_within_one_process_is_trained_again(tmp_path):
    config = tomllib.loads(TINY.read_text())
    config["transformer"] = {"backbone": str(tmp_path / "backbone"), "epochs": 1}

    def loss(width):
        save_encoder(tmp_path / "backbone", width)
        options = {"vectors": "train", "models": ["transformer"], "cache": tmp_path / "cache"}
        return train(SAMPLE / "train.csv", config=config, **options).scores["transformer"]

    assert loss(8) != loss(16)
