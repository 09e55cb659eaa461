"""The JSON file that describes a stored folder: its format version and its files' digests."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from competition.errors import InputError
from competition.runtime.digests import digest, file_digest
from competition.runtime.folders import (
    Written,
    digests_in,
    drafting,
    publish,
    require_ours_or_empty,
)
from competition.runtime.terminal import say


@contextmanager
def saving(folder: Path, kind: str) -> Iterator[Path]:
    """Yield a draft whose files then replace an earlier model or index, and nothing else."""
    written = replaceable_files(folder, kind)
    with drafting(folder) as draft:
        yield draft
        publish(draft, folder, written, record=f"{kind}.json")
    if written:
        say(f"Replaced the earlier {kind} in {folder}.")


def replaceable_files(folder: Path, kind: str) -> Written:
    """The files of an earlier model or index. A folder that holds only other things is refused."""
    written = written_files(folder, kind)
    require_ours_or_empty(folder, written)
    return written


def written_files(folder: Path, kind: str) -> Written:
    """The files that an intact manifest lists, with those of a `model/` inside."""
    manifest = _intact(folder / f"{kind}.json")
    if manifest is None:
        return {}
    # Anyone can write a manifest, and it must not reach outside its folder.
    inside = [name for name in manifest["files"] if not _escapes(Path(name))]
    written: Written = {name: manifest["files"][name] for name in inside}
    if kind != "model":
        written |= within("model", written_files(folder / "model", "model"))
    return written | {f"{kind}.json": None}


def within(subfolder: str, written: Written) -> Written:
    return {f"{subfolder}/{name}": expected for name, expected in written.items()}


def _escapes(path: Path) -> bool:
    return bool(path.anchor) or ".." in path.parts


def write_manifest(folder: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    """Write `KIND.json` last, so that it covers every file in the folder."""
    manifest = {"format": version, **content, "files": digests_in(folder)}
    manifest["checksum"] = digest(manifest)
    (folder / f"{kind}.json").write_text(json.dumps(manifest, indent=1), "utf-8")


def read_manifest(folder: Path, kind: str, newest_version: int) -> dict[str, Any]:
    """Return the manifest once every file matches it."""
    path = folder / f"{kind}.json"
    if not path.is_file():
        raise InputError(f"{folder}: no {kind} here, as {path.name} is missing. Check --{kind}.")
    version = _parsed(path).get("format")
    if isinstance(version, int) and version > newest_version:
        raise InputError(
            f"{folder}: this {kind} has format {version}, newer than the {newest_version} that "
            "this version reads. Upgrade the package."
        )
    manifest = _intact(path)
    if manifest is None:
        raise damaged(path, kind)
    for name, expected in manifest["files"].items():
        if not (folder / name).is_file() or file_digest(folder / name) != expected:
            raise damaged(folder / name, kind)
    return manifest


def _parsed(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError):
        return {}


def _intact(path: Path) -> dict[str, Any] | None:
    manifest = _parsed(path)
    return manifest if manifest.pop("checksum", None) == digest(manifest) else None


def damaged(path: Path, kind: str) -> InputError:
    return InputError(
        f"{path}: missing or changed, so the {kind} is damaged. Copy the folder again, or rebuild "
        "it."
    )
