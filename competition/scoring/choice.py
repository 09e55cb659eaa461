"""Which model a verb uses."""

from os import PathLike
from pathlib import Path
from typing import Any

from competition.options import DEFAULT_OUT
from competition.runtime.folders import read_committed
from competition.runtime.log import inform
from competition.scoring.manifest import parsed_json
from competition.scoring.model import Device, Model

STARTER = "starter"
ModelChoice = Model | str | PathLike[str] | None


def choose_model(given: ModelChoice, device: Device = "auto") -> Model:
    """By default: `submissions/model`, or the starter if that is missing or the sample's."""
    if isinstance(given, Model):
        return given
    folder = DEFAULT_OUT / "model" if given is None else Path(given)
    is_missing = read_committed(folder, "model.json") is None
    if given is None:
        use_starter = is_missing or run_that_trained(DEFAULT_OUT).get("sample", False)
    else:
        use_starter = is_missing and str(given) == STARTER
    if use_starter:
        inform("Using the starter model, which needs no training.")
        return Model.starter(device=device)
    model = Model.load(folder, device=device)
    inform(f"Using the model in {folder}.")
    return model


def run_that_trained(out: Path) -> dict[str, Any]:
    """Return the folder's `metrics.json`, unless another model was saved over that run's."""
    metrics = parsed_json(read_committed(out, "metrics.json"))
    scores = parsed_json(read_committed(out / "model", "model.json")).get("scores")
    run_loss = metrics.get("models", {}).get("text_stack", {}).get("log_loss")
    is_the_runs = scores is None or scores.get("text_stack", {}).get("log_loss") == run_loss
    return metrics if is_the_runs and run_loss is not None else {}
