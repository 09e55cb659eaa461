"""Finds a pretrained model's files: in a folder, in the Hugging Face cache, or on the hub."""

import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from competition.models.interface import ModelError

TIMEOUT_SECONDS = 10
BUSY_STATUSES = (429, 500, 502, 503, 504)
MOST_WAITING_SECONDS = 300  # in all, for one model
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


class HubBusyError(Exception):
    """The hub answers, but asks us to come back later. Unlike being offline, that will pass."""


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
        return load(_download_patiently(name))
    except HubBusyError:
        raise
    except GatedRepoError as error:
        raise ModelError(
            f"{name!r} is gated: accept its terms on its Hugging Face page, and log in with "
            "`hf auth login` or set HF_TOKEN"
        ) from error
    except Exception as error:  # the hub's client and transformers fail in many ways
        raise ModelError(f"{name!r} cannot be loaded ({incomplete}{_first_line(error)})") from error


def _download_patiently(name: str) -> Path:
    """Wait for a busy hub as long as it asks, or else twice as long each time."""
    waited = 0.0
    while True:
        try:
            return _download(name)
        except Exception as error:
            response = _busy_response(error)
            if response is None:
                raise
            seconds = max(_seconds_asked(response.headers.get("Retry-After", "")) or waited, 1)
            said = f"Hugging Face is busy (HTTP {response.status_code})"
            if waited + seconds > MOST_WAITING_SECONDS:
                raise HubBusyError(
                    f"{said}, and {name!r} would take over {MOST_WAITING_SECONDS} s of waiting"
                ) from error
        logging.getLogger(__name__).info(f"{said}. Asking for {name} again in {seconds:.0f} s.")
        time.sleep(seconds)
        waited += seconds


def _busy_response(error: BaseException | None) -> Any:
    """For a file, the client raises an error of its cache, whose cause holds the hub's answer."""
    while error:
        response = getattr(error, "response", None)
        if getattr(response, "status_code", None) in BUSY_STATUSES:
            return response
        error = error.__cause__
    return None


def _seconds_asked(retry_after: str) -> float | None:
    """The header holds a number of seconds, or a date."""
    with suppress(ValueError):
        if retry_after.isdecimal():
            return int(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return None


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download, model_info
    from huggingface_hub.errors import EntryNotFoundError

    # This call has a time limit and no retries, so being offline costs little.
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
