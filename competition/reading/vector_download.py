"""Downloads word vectors from gensim-data, into gensim's own folder.

gensim's downloader has no timeout, hides why it failed, and leaves a cut download behind.
"""

import hashlib
import json
from http.client import HTTPException
from pathlib import Path
from typing import BinaryIO
from urllib.request import urlopen

from competition.runtime.files import atomic_write, remove_abandoned_drafts
from competition.runtime.log import inform

TIMEOUT_SECONDS = 20
BLOCK_BYTES = 2**20


class DownloadError(Exception):
    """Its message is the cause."""


def download(name: str) -> Path:
    from gensim import downloader

    home = Path(downloader.BASE_DIR)
    target = home / name / f"{name}.gz"
    if target.is_file():
        return target
    inform(f"Downloading the word vectors {name} to {target.parent}.")
    address = f"{downloader.DOWNLOAD_BASE_URL}/{name}"
    try:
        parts = _parts(name, _read(downloader.DATA_LIST_URL))
        loader = _read(f"{address}/__init__.py")  # we never run it, but gensim expects it there
        remove_abandoned_drafts(home)
        # gensim takes a folder for a finished download, so that comes last.
        with atomic_write(home / target.name) as draft, draft.open("wb") as file:
            for part, checksum in parts.items():
                _append(f"{address}/{part}", checksum, file)
        target.parent.mkdir(exist_ok=True)
        target.with_name("__init__.py").write_bytes(loader)
        return (home / target.name).replace(target)
    except (OSError, HTTPException) as error:
        raise DownloadError(str(getattr(error, "reason", "") or error) or repr(error)) from error


def _read(url: str) -> bytes:
    with urlopen(url, timeout=TIMEOUT_SECONDS) as reply:
        return reply.read()


def _parts(name: str, listing: bytes) -> dict[str, str]:
    """Return the name and the checksum of each part of the file."""
    try:
        models = json.loads(listing)["models"]
    except (ValueError, KeyError, TypeError) as error:
        raise DownloadError("another page answered, such as a network's login page") from error
    if name not in models:
        raise DownloadError("gensim-data has no vectors of this name")
    entry = models[name]
    if entry["parts"] == 1:
        return {f"{name}.gz": entry["checksum"]}
    return {f"{name}.gz_0{part}": entry[f"checksum-{part}"] for part in range(entry["parts"])}


def _append(url: str, checksum: str, file: BinaryIO) -> None:
    digest = hashlib.md5(usedforsecurity=False)
    with urlopen(url, timeout=TIMEOUT_SECONDS) as reply:
        while block := reply.read(BLOCK_BYTES):
            digest.update(block)
            file.write(block)
    if digest.hexdigest() != checksum:
        raise DownloadError("the file arrived cut short or damaged")
