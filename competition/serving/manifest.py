"""A stored model or index: files, and a JSON manifest with their format version and digests."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from competition.errors import InputError
from competition.runtime.digests import digest
from competition.runtime.folders import (
    NESTED_MODEL,
    Written,
    commit_stamp,
    read_committed,
    replacing,
    require_ours_or_empty,
    sole_writer,
)
from competition.runtime.log import inform

FORMAT = 5
WEIGHTS = ".safetensors"

Files = dict[str, bytes]  # each file's content, by its path within the folder
Value = TypeVar("Value")


def with_manifest(kind: str, description: dict[str, Any], files: Files) -> Files:
    """Add `model.json` or `index.json` to the files."""
    digests = {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}
    manifest = {"format": FORMAT, **description, "files": digests}
    manifest["checksum"] = digest(manifest)
    return files | {f"{kind}.json": json.dumps(manifest, indent=1).encode()}


def write_files(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def save_stored(files: Files, folder: Path, kind: str) -> None:
    """Replace an earlier model or index all at once. Other files in the folder stay."""
    replaceable_files(folder, kind)  # leave no lock file in someone else's folder
    with sole_writer(folder):
        written = replaceable_files(folder, kind)
        with replacing(folder, written) as draft:
            write_files(files, draft)
    if written:
        inform(f"Replaced the earlier {kind} in {folder}.")


def load_stored(folder: Path, kind: str) -> Files:
    """Read one whole version of a model or index. Start again if a writer commits meanwhile."""
    while True:
        stamp = commit_stamp(folder, f"{kind}.json")
        try:
            files = _checked_files(folder, kind)
            if kind == "index":
                files |= within(NESTED_MODEL, _checked_files(folder / NESTED_MODEL, "model"))
        except InputError:
            if commit_stamp(folder, f"{kind}.json") == stamp:
                raise
        else:
            if commit_stamp(folder, f"{kind}.json") == stamp:
                return files


def _checked_files(folder: Path, kind: str) -> Files:
    name = f"{kind}.json"
    text = read_committed(folder, name)
    if text is None:
        raise InputError(f"{folder}: no {kind} here, as {name} is missing. Check --{kind}.")
    version = parsed_json(text).get("format")
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{folder}: this {kind} has format {version}, newer than the {FORMAT} that this "
            "version reads. Upgrade the package."
        )
    listed = _listed_files(text)
    if listed is None:
        raise damaged(folder / name, kind)
    files = {name: text}
    for name, expected in listed.items():
        content = read_committed(folder, name)
        if content is None or hashlib.sha256(content).hexdigest() != expected:
            raise damaged(folder / name, kind)
        files[name] = content
    return files


def replaceable_files(folder: Path, kind: str) -> Written:
    """List an earlier model's or index's files. Refuse a folder that holds only other things."""
    written = _written_files(folder, kind)
    require_ours_or_empty(folder, written)
    return written


def _written_files(folder: Path, kind: str) -> Written:
    listed = _listed_files(read_committed(folder, f"{kind}.json"))
    if listed is None:
        return {}
    if kind == "index":
        listed |= within(NESTED_MODEL, _written_files(folder / NESTED_MODEL, "model"))
    return listed | {f"{kind}.json": None}


def _listed_files(text: bytes | None) -> Written | None:
    """Return each file's digest, or None if the manifest is missing or damaged."""
    manifest = parsed_json(text)
    if manifest.pop("checksum", None) != digest(manifest):
        return None
    # Anyone can write a manifest, and it must not reach outside its folder.
    return {
        name: expected
        for name, expected in manifest["files"].items()
        if not Path(name).anchor and ".." not in Path(name).parts
    }


def parsed_json(text: bytes | None) -> dict[str, Any]:
    """Parse a JSON object. Anything else counts as an empty one."""
    try:
        return dict(json.loads(text or b"{}"))
    except (ValueError, TypeError):
        return {}


def within(subfolder: str, files: Mapping[str, Value]) -> dict[str, Value]:
    return {f"{subfolder}/{name}": value for name, value in files.items()}


def files_under(subfolder: str, files: Files) -> Files:
    prefix = f"{subfolder}/"
    return {name.removeprefix(prefix): files[name] for name in files if name.startswith(prefix)}


def damaged(path: Path, kind: str) -> InputError:
    return InputError(
        f"{path}: missing or changed, so the {kind} is damaged. Copy the folder again, or make the "
        f"{kind} again in a new folder."
    )
