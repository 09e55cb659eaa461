"""Which model a verb uses."""

from os import PathLike
from pathlib import Path
from typing import Any

from competition.options import DEFAULT_OUT
from competition.runtime.array_files import from_safetensors
from competition.runtime.folders import read_committed
from competition.runtime.log import inform
from competition.scoring.manifest import parsed_json
from competition.scoring.model import Device, Model
from competition.scoring.seen import are_quoras

STARTER = "starter"
ModelChoice = Model | str | PathLike[str] | None


def choose_model(given: ModelChoice, device: Device = "auto", for_list: bool = False) -> Model:
    """By default: `submissions/model`, or the starter if that is missing or the sample's.

    `for_list` passes over a model of Quora's pairs too, as it is poor on a user's own subject.
    """
    if isinstance(given, Model):
        return given
    folder = DEFAULT_OUT / "model" if given is None else Path(given)
    is_missing = read_committed(folder, "model.json") is None
    if given is None:
        use_starter = is_missing or run_that_trained(DEFAULT_OUT).get("sample", False)
        if for_list and not use_starter and _learned_from_quora(folder):
            inform(f"{folder} learned from Quora's pairs. To use it here, pass --model {folder}.")
            use_starter = True
    else:
        use_starter = is_missing and str(given) == STARTER
    if use_starter:
        inform("Using the starter model, which needs no training.")
        return Model.starter(device=device)
    model = Model.load(folder, device=device)
    inform(f"Using the model in {folder}.")
    return model


def _learned_from_quora(folder: Path) -> bool:
    manifest = parsed_json(read_committed(folder, "model.json"))
    seen = read_committed(folder, "seen.safetensors")
    if manifest.get("format") == 3 and seen:  # it has no record, but its training pairs show it
        return are_quoras(from_safetensors(seen)["hashes"])
    return bool(manifest.get("quora"))


def run_that_trained(out: Path) -> dict[str, Any]:
    """Return the folder's `metrics.json`, unless another model was saved over that run's."""
    metrics = parsed_json(read_committed(out, "metrics.json"))
    scores = parsed_json(read_committed(out / "model", "model.json")).get("scores")
    run_loss = metrics.get("models", {}).get("text_stack", {}).get("log_loss")
    is_the_runs = scores is None or scores.get("text_stack", {}).get("log_loss") == run_loss
    return metrics if is_the_runs and run_loss is not None else {}
