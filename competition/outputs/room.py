"""Checks before any training that a run's outputs will replace nobody else's files."""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from competition.errors import InputError
from competition.inputs import RunInputs
from competition.outputs.history import STARTER
from competition.outputs.repair import unshare_model
from competition.outputs.run_log import is_run_log
from competition.runtime.files import require_writable
from competition.runtime.folders import Written, files_in, require_free, sole_writer
from competition.serving.manifest import parsed_json, replaceable_files, within

OF_EVERY_RUN = ["metrics.json", "oof.parquet", "importance.csv", "report.html"]
MISTAKES, SHAP = "mistakes.csv", "shap.parquet"  # version 0.1 wrote neither
OF_A_SUBMISSION = ["submission.csv", "test_predictions.parquet"]
# This stands in a run's folder until all its outputs are in place.
UNFINISHED = ".qqp-unfinished"


@contextmanager
def claim_folder(out: Path) -> Iterator[None]:
    with sole_writer(out, wait=False):
        unshare_model(out)
        yield


def require_room(inputs: RunInputs) -> None:
    out, name = inputs.options.out, inputs.options.name
    if name is not None:
        _require_free_name(name, inputs)
    if (out / "history").is_dir():
        require_writable(out / "history")
    kept = f"history/{name or uuid.uuid4()}/metrics.json"
    names = [MISTAKES, SHAP, *OF_EVERY_RUN, "runs.csv", kept]
    if inputs.test is not None:
        names += OF_A_SUBMISSION
    require_free(out, names, replaceable_outputs(inputs))


def _require_free_name(name: str, inputs: RunInputs) -> None:
    folder = inputs.options.out / "history" / name
    if not re.fullmatch(r"\w([\w.+-]{0,78}\w)?", name):
        raise InputError(f"--name {name}: use up to 80 letters and digits, with . + - _ between.")
    if name.lower() == STARTER:
        raise InputError(f"--name {name}: that is the starter model's name. Choose another.")
    if folder.exists() and not _unfinished_twin(inputs):
        raise InputError(f"{folder}: a run has this name already. Choose another.")


def _unfinished_twin(inputs: RunInputs) -> Written:
    """List the files of this very run, if it was killed while they moved into place."""
    name = f"history/{inputs.options.name}"
    folder = inputs.options.out / name
    if not (inputs.options.name and (folder / UNFINISHED).exists()):
        return {}
    metrics = parsed_json((folder / "metrics.json").read_bytes())
    is_same = (
        metrics.get("seed") == inputs.recipe.seed
        and metrics.get("settings") == inputs.recipe.settings.model_dump()
        and all(metrics["inputs"].get(key) == value for key, value in inputs.digests.items())
    )
    ours = set((folder / UNFINISHED).read_text("utf-8").splitlines()) | {UNFINISHED}
    return within(name, dict.fromkeys(ours.intersection(files_in(folder)))) if is_same else {}


def replaceable_outputs(inputs: RunInputs) -> Written:
    out = inputs.options.out
    written = within("model", replaceable_files(out / "model", "model")) | _unfinished_twin(inputs)
    written |= {"runs.csv": None} if is_run_log(out / "runs.csv") else {}
    try:
        metrics = json.loads((out / "metrics.json").read_bytes())
        ours = "code" in metrics["versions"] and "text_stack" in metrics["stacks"]
    except (OSError, ValueError, KeyError, TypeError):
        ours = False
    if ours:
        names = [*OF_EVERY_RUN, *OF_A_SUBMISSION]
        files = metrics.get("files", dict.fromkeys(names))  # version 0.1 kept no digests
        written |= {name: files[name] for name in [MISTAKES, SHAP, *names] if name in files} | {
            "metrics.json": None
        }
    return written
