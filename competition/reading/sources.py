"""Where a table is: a file, perhaps gzipped, perhaps inside zips."""

import gzip
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast

from competition.errors import InputError

MAX_UNPACKED_BYTES = 2 * 2**30
PACKED = (".gz", ".zip")
TABLES = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".jsonl", ".ndjson", ".json", ".xlsx")
DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError)


@dataclass(frozen=True)
class Source:
    path: Path
    members: tuple[str, ...] = ()  # the way down through zips

    def __str__(self) -> str:
        return "/".join([str(self.path), *self.members])

    @property
    def name(self) -> str:
        return PurePosixPath(self.members[-1] if self.members else self.path.name).name.lower()

    @property
    def suffix(self) -> str:
        """The suffix under any packing."""
        return PurePosixPath(self.name.removesuffix(".zip").removesuffix(".gz")).suffix

    @contextmanager
    def open(self, limit: float = float("inf")) -> Iterator[IO[bytes]]:
        """Open the unpacked bytes, refusing a member whose declared size is past the limit."""
        if not self.path.exists() or self.path.is_dir():
            raise InputError(f"{self.path}: no such file.")
        try:
            with ExitStack() as stack:
                stream: IO[bytes] = stack.enter_context(self.path.open("rb"))
                for member in self.members:
                    archive = zipfile.ZipFile(stream)
                    if archive.getinfo(member).flag_bits & 1:
                        raise InputError(f"{self}: this zip has a password. Unpack it first.")
                    check_size(self, archive.getinfo(member).file_size, limit)
                    stream = stack.enter_context(archive.open(member))
                if self.name.endswith(".gz"):
                    stream = cast(IO[bytes], stack.enter_context(gzip.open(stream)))
                yield stream
        except DAMAGE as error:
            raise InputError(
                f"{self}: cannot be unpacked ({error}). Download or save it again."
            ) from error

    def contents(self) -> list["Source"]:
        """The files in this folder or zip."""
        if self.path.is_dir():
            found = [Source(path) for path in sorted(self.path.iterdir()) if path.is_file()]
        else:
            with self.open(MAX_UNPACKED_BYTES) as stream:
                names = [name for name in zipfile.ZipFile(stream).namelist() if name[-1] != "/"]
            found = [Source(self.path, (*self.members, name)) for name in sorted(names)]
        return [source for source in found if not source.name.startswith((".", "~$"))]

    def innermost(self) -> "Source":
        """This file, or the only file in it if it is a zip."""
        if not self.name.endswith(".zip") or len(self.members) > 3:
            return self
        inside = self.contents()
        if len(inside) != 1:
            raise InputError(
                f"{self}: this zip holds {_listed(inside)}, not one table. Pass it as --data, or "
                "unpack it."
            )
        return inside[0].innermost()

    @contextmanager
    def unpacked(self) -> Iterator[Path]:
        """A plain file with these bytes, within the size limit."""
        if self.path.is_file() and not self.members and not self.name.endswith(".gz"):
            check_size(self, self.path.stat().st_size, MAX_UNPACKED_BYTES)
            yield self.path
            return
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "unpacked")
            with self.open(MAX_UNPACKED_BYTES) as stream, path.open("wb") as copy:
                while block := stream.read(2**22):
                    check_size(self, copy.tell() + len(block), MAX_UNPACKED_BYTES)
                    copy.write(block)
            yield path


def check_size(source: Source, size: int, limit: float) -> None:
    if size > limit:
        raise InputError(
            f"{source}: larger than the limit of {limit / 2**30:g} GiB unpacked. Split it."
        )


class NoTableError(InputError):
    """A folder or zip lacks the table that was looked for."""


def find_table(data: Path, role: str) -> Source:
    """Find the `train` or `test` table in a folder or zip."""
    if not data.exists():
        raise InputError(f"{data}: no such folder or zip. Check --data.")
    if data.is_file() and data.suffix.lower() != ".zip":
        raise InputError(
            f"{data}: --data takes a folder or a zip. Name files with --train and --test."
        )
    files = Source(data).contents()
    found = _named(files, role)
    if not found:  # Kaggle's download, dropped into the folder as it came
        zips = [source for source in files if source.name.endswith(".zip")]
        found = _named([inner for source in zips for inner in source.contents()], role)
    if not found:
        raise NoTableError(
            f"{data}: found no {role}.csv or the like among {_listed(files)}. Add it, or pass "
            f"--{role}."
        )
    if len(found) > 1:
        raise InputError(
            f"{data}: {_listed(found)} could each be the {role} file. Choose with --{role}."
        )
    return found[0]


def _named(files: list[Source], role: str) -> list[Source]:
    tables = [one for one in files if one.suffix in TABLES or one.name.endswith(".zip")]
    exact = [one for one in tables if one.name.split(".")[0] == role]
    found = exact or [one for one in tables if role in re.split(r"[\W_]", one.name)]
    # Kaggle's test.csv.zip is a longer, faulty copy of its test.csv.
    plain = {one.name for one in found}
    return [
        one for one in found if not (one.name.endswith(PACKED) and Path(one.name).stem in plain)
    ]


def _listed(sources: list[Source]) -> str:
    return ", ".join(source.name for source in sources[:10]) or "no files"
