"""Which model a command uses."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from competition.cleaning.language import is_english
from competition.errors import InputError
from competition.options import DEFAULT_OUT
from competition.runtime.array_files import from_safetensors
from competition.runtime.folders import read_committed
from competition.runtime.log import inform, warn
from competition.serving.manifest import parsed_json
from competition.serving.model import Device, Model
from competition.serving.origin import are_quoras, bundled_pairs, seen_hashes
from competition.serving.starter import multilingual_parts

STARTER = "starter"
ModelChoice = Model | str | PathLike[str] | None


def choose_model(
    given: ModelChoice, device: Device = "auto", for_list: bool = False, lazy: bool = False
) -> Model:
    """By default: `submissions/model`, or the starter if that is missing, the sample's or worse.

    `for_list` skips a model of Quora's pairs too, as it is poor on a user's own subject.
    """
    if isinstance(given, Model):
        return given
    folder = DEFAULT_OUT / "model" if given is None else Path(given)
    is_missing = read_committed(folder, "model.json") is None
    if given is None:
        data = stored_origin(DEFAULT_OUT)["data"]
        if for_list and data == "quora":
            inform(f"{folder} learned from Quora's pairs. To use it here, pass --model {folder}.")
        use_starter = is_missing or data == "sample" or (for_list and data == "quora")
        if not use_starter and _lost_to_a_baseline(DEFAULT_OUT):
            inform(
                f"{folder} did not beat its baselines, such as the starter. To use it all the "
                f"same, pass --model {folder}."
            )
            use_starter = True
    else:
        use_starter = is_missing and str(given) == STARTER
    if use_starter:
        inform("Using the starter model, which needs no training.")
        return Model.starter(device=device)
    model = Model.load(folder, device=device, lazy=lazy)
    inform(f"Using the model in {folder}.")
    return model


def _lost_to_a_baseline(out: Path) -> bool:
    """Did the run that trained `model/` find it no better than the starter, or than guessing?"""
    metrics = parsed_json(read_committed(out, "metrics.json"))
    model = parsed_json(read_committed(out / "model", "model.json"))
    try:
        loss = model["scores"]["text_stack"]["log_loss"]
        is_the_runs = loss == metrics["models"]["text_stack"]["log_loss"]
        return is_the_runs and any(one["log_loss"] <= loss for one in metrics["baselines"].values())
    except (KeyError, TypeError):  # no run trained it, or one that had no baselines
        return False


def model_for_language(model: Model, cleaned: pa.Array) -> Model:
    """For a list that the starter cannot read, return the multilingual model in its place."""
    foreign = model.preparation.is_foreign(cleaned)
    if 2 * foreign.sum() > len(cleaned) and not is_english(cleaned):
        if model.origin.data != "starter":
            raise InputError(
                f"This model reads only English, and {cleaned[foreign.argmax()].as_py()[:60]!r} "
                "does not look English. Pass --model starter, or train on pairs in your language."
            )
        inform(
            "These questions are not English, so a multilingual encoder compares them. It ranks "
            "well, but its probabilities are only a rough guide."
        )
        return Model(multilingual_parts(), model.device)
    if foreign.any():
        warn(
            f"The model cannot read {foreign.sum():,} question(s) that do not look English, and "
            "matches them only with their copies."
        )
    return model


def stored_origin(out: Path) -> dict[str, Any]:
    """Return the `data` and `rows` of the `Origin` of a run's model, without loading the model."""
    origin = parsed_json(read_committed(out / "model", "model.json")).get("origin", {})
    if origin.get("data", "unknown") != "unknown":
        return dict(origin)
    # An older model has no record, so go by its run and, from format 3, by its training pairs.
    is_sample = parsed_json(read_committed(out, "metrics.json")).get("sample")
    data = "sample" if is_sample else "unknown"
    if content := read_committed(out / "model", "seen.safetensors"):
        (seen,) = from_safetensors(content).values()
        is_sample = is_sample and np.array_equal(seen, seen_hashes(bundled_pairs()))
        data = "sample" if is_sample else "quora" if are_quoras(seen) else "own"
    return {"data": data, "rows": ""}
