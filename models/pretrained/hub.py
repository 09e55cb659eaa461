"""Finds a pretrained model's files: in a folder, in the Hugging Face cache, or on the hub."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from competition.models.interface import ModelError

TIMEOUT_SECONDS = 10
MODULES = "modules.json"  # sentence-transformers' list of the steps that make a vector
# Settings, vocabularies and weights, at the top or in a numbered step's folder. Never code.
WANTED = re.compile(r"(\d+_\w+/)?([\w.-]+\.(json|txt|model)|model[\w-]*\.safetensors)")
OLD_WEIGHTS = re.compile(r"(\d+_\w+/)?pytorch_model[\w-]*\.bin")
# The default networks' commits. The starter's coefficients and the docs' figures fit these weights.
REVISIONS = {
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "cross-encoder/nli-deberta-v3-xsmall": "a150876415327c80daeff35ca6f68f5ed8cf5c24",
    "cross-encoder/nli-deberta-v3-base": "6c749ce3425cd33b46d187e45b92bbf96ee12ec7",
    "intfloat/e5-small-v2": "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
}

Loaded = TypeVar("Loaded")


def load_by_name(name: str, load: Callable[[Path], Loaded], needs_modules: bool = False) -> Loaded:
    """Call `load` on the model's folder. If the cached copy is incomplete, download the rest.

    With `needs_modules`, the cache must also know whether the model has a `modules.json`.
    """
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import GatedRepoError

    cached: Any = partial(try_to_load_from_cache, name, **_pinned(name))
    incomplete = ""
    try:
        if Path(name).is_dir():
            return load(Path(name))
        config = cached("config.json")
        if isinstance(config, str) and (cached(MODULES) or not needs_modules):
            try:
                return load(Path(config).parent)
            except (OSError, ValueError, ModelError) as error:
                incomplete = f"its cached copy fails: {_first_line(error)}; "
        return load(_download(name))
    except GatedRepoError as error:
        raise ModelError(
            f"{name!r} is gated: accept its terms on its Hugging Face page, and log in with "
            "`hf auth login` or set HF_TOKEN"
        ) from error
    except Exception as error:  # the hub's client and transformers fail in many ways
        raise ModelError(f"{name!r} cannot be loaded ({incomplete}{_first_line(error)})") from error


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download, model_info
    from huggingface_hub.errors import EntryNotFoundError

    # This call has a time limit and no retries, so a hub that is down or silent costs little.
    files = model_info(name, timeout=TIMEOUT_SECONDS, **_pinned(name)).siblings or []
    listed = [file.rfilename for file in files]
    download = partial(hf_hub_download, name, **_pinned(name))
    wanted = [file for file in listed if WANTED.fullmatch(file)]
    with_weights = {Path(file).parent for file in wanted if file.endswith(".safetensors")}
    old = filter(OLD_WEIGHTS.fullmatch, listed)
    wanted += [file for file in old if Path(file).parent not in with_weights]
    for file in wanted:
        download(file)
    with suppress(EntryNotFoundError):  # the cache notes that the file does not exist
        download(MODULES)
    return Path(download("config.json")).parent


def _pinned(name: str) -> dict[str, Any]:
    return {"revision": REVISIONS[name]} if name in REVISIONS else {}


def _first_line(error: Exception) -> str:
    return (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")
