"""The JSON file that describes a stored folder: its format version and its files' digests."""

import json
from pathlib import Path
from typing import Any

from competition.digests import digest, file_digest
from competition.errors import InputError


def write_manifest(folder: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    """Write `KIND.json` last, so that it covers every file in the folder."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = {path.relative_to(folder).as_posix(): file_digest(path) for path in paths}
    manifest = {"format": version, **content, "files": files}
    manifest["checksum"] = digest(manifest)
    (folder / f"{kind}.json").write_text(json.dumps(manifest, indent=1), "utf-8")


def read_manifest(folder: Path, kind: str, newest_version: int) -> dict[str, Any]:
    """Return the manifest once every file matches it."""
    path = folder / f"{kind}.json"
    if not path.is_file():
        raise InputError(f"{folder}: no {kind} here, as {path.name} is missing. Check --{kind}.")
    try:
        manifest = dict(json.loads(path.read_bytes()))
        if manifest["format"] > newest_version:
            raise InputError(
                f"{folder}: this {kind} has format {manifest['format']}, newer than the "
                f"{newest_version} that this version reads. Upgrade the package."
            )
        intact = manifest.pop("checksum") == digest(manifest)
    except (ValueError, KeyError, TypeError):
        intact = False
    if not intact:
        raise damaged(path, kind)
    for name, expected in manifest["files"].items():
        if not (folder / name).is_file() or file_digest(folder / name) != expected:
            raise damaged(folder / name, kind)
    return manifest


def damaged(path: Path, kind: str) -> InputError:
    return InputError(
        f"{path}: missing or changed, so the {kind} is damaged. Copy the folder again, or rebuild "
        "it."
    )
