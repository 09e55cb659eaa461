"""Finds a pretrained model's files: in a folder, in the Hugging Face cache, or on the hub."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from competition.models.interface import ModelError

TIMEOUT_SECONDS = 10
MODULES = "modules.json"  # sentence-transformers' list of the steps that make a vector
# Settings, vocabularies and weights, at the top or in a numbered step's folder. Never code.
WANTED = re.compile(r"(\d+_\w+/)?([\w.-]+\.(json|txt|model)|model[\w-]*\.safetensors)")
OLD_WEIGHTS = re.compile(r"(\d+_\w+/)?pytorch_model[\w-]*\.bin")

Loaded = TypeVar("Loaded")


def load_by_name(name: str, load: Callable[[Path], Loaded], needs_modules: bool = False) -> Loaded:
    """Call `load` on the model's folder. If the cached copy is incomplete, download the rest.

    With `needs_modules`, the cache must also know whether the model has a `modules.json`.
    """
    from huggingface_hub import try_to_load_from_cache as cached

    incomplete = ""
    try:
        if Path(name).is_dir():
            return load(Path(name))
        config = cached(name, "config.json")
        if isinstance(config, str) and (cached(name, MODULES) or not needs_modules):
            try:
                return load(Path(config).parent)
            except (OSError, ValueError, ModelError) as error:
                incomplete = f"its cached copy fails: {_first_line(error)}; "
        return load(_download(name))
    except Exception as error:  # the hub's client and transformers fail in many ways
        raise ModelError(f"{name!r} cannot be loaded ({incomplete}{_first_line(error)})") from error


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download, model_info
    from huggingface_hub.errors import EntryNotFoundError

    # This call has a time limit and no retries, so a hub that is down or silent costs little.
    listed = [file.rfilename for file in model_info(name, timeout=TIMEOUT_SECONDS).siblings or []]
    wanted = [file for file in listed if WANTED.fullmatch(file)]
    with_weights = {Path(file).parent for file in wanted if file.endswith(".safetensors")}
    old = filter(OLD_WEIGHTS.fullmatch, listed)
    wanted += [file for file in old if Path(file).parent not in with_weights]
    for file in wanted:
        hf_hub_download(name, file)
    with suppress(EntryNotFoundError):  # the cache notes that the file does not exist
        hf_hub_download(name, MODULES)
    return Path(hf_hub_download(name, "config.json")).parent


def _first_line(error: Exception) -> str:
    return (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")
