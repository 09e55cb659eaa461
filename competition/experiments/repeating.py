"""`repeat`: the options that make a kept run again, wherever it has moved."""

import os
import shlex
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from competition.errors import InputError
from competition.options import DEFAULT_CACHE, Options
from competition.outputs.history import COMMAND, PastRun
from competition.reading.vector_sources import is_path
from competition.runtime.scratch import is_scratch
from competition.serving.origin import SAMPLE


def recorded_options(run: PastRun) -> Options:
    """The new run stops if an input has changed, and writes only where `run` now lives."""
    metrics = run.metrics
    if not metrics.get("data_options"):
        raise InputError(
            f"{run.name} has no record of its files. If it was made from tables in memory, "
            f"{run.folder / COMMAND} has the Python call."
        )
    folder = Path(os.path.abspath(run.folder))
    if folder.parent.name != "history":
        raise InputError(f"{run.folder}: this run is in no history/ folder. Move it into one.")
    out = folder.parent.parent
    recorded = _from_command_file(run, out) | metrics["data_options"]

    def moved_along(path: str) -> Path:
        """Return where a file would be, had it been moved or copied together with the runs."""
        with suppress(ValueError):  # on Windows, it may be on another drive
            return Path(os.path.normpath(out / os.path.relpath(path, recorded["out"])))
        return Path(path)

    def found(path: str) -> Path:
        for place in (moved_along(path), Path(path)):
            if place.exists() or place.parent.is_file():  # vectors may be inside a zip
                return place
        raise InputError(f"{run.name} read {path}, which is gone. Put it at {moved_along(path)}.")

    located: dict[str, Any] = {"out": out, "cache": out / DEFAULT_CACHE}
    if metrics["sample"]:
        recorded["data"] = SAMPLE  # the package may have been installed again
    for name in ("data", "train", "test"):
        located[name] = recorded[name] and found(recorded[name])
    for name in ("extra", "train_only"):
        located[name] = [found(path) for path in recorded.get(name) or ()] or None
    if recorded["vectors"] and is_path(recorded["vectors"]):
        located["vectors"] = found(recorded["vectors"])
    if (cache := recorded["cache"]) and not is_scratch(Path(cache)):
        has_moved = out != Path(recorded["out"])
        if moved_along(cache).is_dir() or not has_moved:
            located["cache"] = moved_along(cache)
    return Options(
        **recorded | located,
        preset=metrics["preset"],
        seed=metrics["seed"],
        config=run.settings,
        expected_digests=metrics["inputs"],
        submission_header=run.submission_header,
    )


def _from_command_file(run: PastRun, out: Path) -> dict[str, Any]:
    """Version 0.5 recorded these only in `command.txt`, and took any `--extra` on trust."""
    given: dict[str, str] = {}
    with suppress(OSError, ValueError):
        given = dict(pairwise(shlex.split((run.folder / COMMAND).read_text("utf-8"))))
    return {
        "out": given.get("--out", str(out)),
        "test_prior": given.get("--test-prior", "auto"),
        "device": given.get("--device", "auto"),
        "threads": int(given["--threads"]) if "--threads" in given else None,
        "trust_extra": True,
    }
