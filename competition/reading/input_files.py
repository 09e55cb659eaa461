"""Where a table is: a file, perhaps compressed, perhaps inside zips, or a pipe."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from competition.errors import InputError
from competition.runtime.scratch import scratch_folder

MAX_UNPACKED_BYTES = 2 * 2**30
MAX_LAYERS = 6
MAX_FOLDER_DEPTH = 3
DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda stream: io.BufferedReader(pa.CompressedInputStream(stream, "zstd")),
}
PACKED = (*DECOMPRESSORS, ".zip")
TABLES = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".jsonl", ".ndjson", ".json", ".xlsx", ".xlsm")
DAMAGE = (zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, NotImplementedError)
# A pipe has no suffix, so its first bytes tell.
SIGNATURES = {
    rb"\x1f\x8b": ".gz",
    rb"BZh\d1AY": ".bz2",
    rb"\xfd7zXZ": ".xz",
    rb"\x28\xb5\x2f\xfd": ".zst",
    rb"PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|xl/)": ".xlsx",
    rb"PK\x03\x04": ".zip",
    rb"PAR1": ".parquet",
    rb"(\xef\xbb\xbf)?\s*((\[\s*)?\{|\[)\s*\"": ".json",
    rb"(\xef\xbb\xbf)?<\?xml": ".xml",
}


@dataclass(frozen=True)
class InputFile:
    path: Path
    members: tuple[str, ...] = ()  # the file's name in each zip, from the outermost inwards
    copy_of: str = ""  # what the user called it, if `path` is a temporary copy

    def __str__(self) -> str:
        return "/".join([self.copy_of or str(self.path), *self.members])

    @property
    def name(self) -> str:
        return PurePosixPath(self.members[-1] if self.members else self.path.name).name.lower()

    @property
    def suffix(self) -> str:
        """The suffix under any packing."""
        return next(
            (one for one in PurePosixPath(self.name).suffixes[::-1] if one not in PACKED), ""
        )

    @contextmanager
    def open(self, limited: bool = False) -> Iterator[IO[bytes]]:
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
                    if limited:
                        check_size(self, archive.getinfo(member).file_size)
                    stream = stack.enter_context(archive.open(member))
                if decompress := DECOMPRESSORS.get(PurePosixPath(self.name).suffix):
                    stream = stack.enter_context(decompress(stream))
                yield stream
        except (*DAMAGE, OSError) as error:
            if getattr(error, "errno", None):  # the system's complaint, not a decompressor's
                raise
            raise InputError(
                f"{self}: cannot be unpacked ({error}). Download or save it again."
            ) from error

    def contents(self) -> list["InputFile"]:
        """The files in this folder or zip."""
        if self.path.is_dir():
            found = [InputFile(path) for path in sorted(self.path.iterdir()) if path.is_file()]
        else:
            with self.open(limited=True) as stream:
                names = [name for name in zipfile.ZipFile(stream).namelist() if name[-1] != "/"]
            found = [
                InputFile(self.path, (*self.members, name), self.copy_of) for name in sorted(names)
            ]
        return [source for source in found if not source.name.startswith((".", "~$"))]

    @contextmanager
    def unpacked(self, layers: int = MAX_LAYERS) -> Iterator["InputFile"]:
        """A plain file with these bytes, within the size limit, that can be read many times."""
        name = PurePosixPath(self.name)
        is_file = self.path.is_file()
        if (
            is_file
            and not self.members
            and name.suffix not in PACKED
            and (name.suffix or self.copy_of)
        ):
            check_size(self, self.path.stat().st_size)
            yield self
            return
        if not layers:
            raise InputError(f"{self}: packed too many times over. Unpack it first.")
        with ExitStack() as stack:
            if is_file and name.suffix == ".zip":
                inner, *others = self.contents() or [self, self]
                if others:
                    raise InputError(
                        f"{self}: this zip holds {_listed(self.contents())}, not one table. "
                        "Unpack it, and name the table."
                    )
            else:
                inner = self._copied(stack.enter_context(scratch_folder()))
            yield stack.enter_context(inner.unpacked(layers - 1))

    def _copied(self, folder: Path) -> "InputFile":
        name = PurePosixPath(self.name)
        path = folder / "table"
        with self.open(limited=True) as stream, path.open("w+b") as copy:
            while block := stream.read(2**22):
                check_size(self, copy.tell() + len(block))
                copy.write(block)
            copy.seek(0)
            head = copy.read(100)
        signed = (suffix for mark, suffix in SIGNATURES.items() if re.match(mark, head, re.DOTALL))
        name = name.with_suffix("") if name.suffix in DECOMPRESSORS else name
        suffix = "".join(name.suffixes[-2:]) or next(signed, "")
        return InputFile(path.rename(f"{path}{suffix}"), copy_of=str(self))


def check_size(source: object, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        limit = MAX_UNPACKED_BYTES / 2**30
        raise InputError(f"{source}: larger than the limit of {limit:g} GiB unpacked. Split it.")


class NoTableError(InputError):
    """A folder or zip lacks the table that was looked for."""


def find_table(data: Path, role: str) -> InputFile:
    """Find the `train` or `test` table in a folder or zip."""
    if not data.exists():
        raise InputError(f"{data}: no such folder or zip. Check --data.")
    if data.is_file() and data.suffix.lower() != ".zip":
        raise InputError(
            f"{data}: --data takes a folder or a zip. Name files with --train and --test."
        )
    is_at_top = data.is_file() or _named(InputFile(data).contents(), role)
    folder = data if is_at_top else _folder_of_tables(data)
    files = InputFile(folder).contents()
    found = _named(files, role)
    if not found and folder.is_dir():  # train.csv.zip, unpacked into a folder of its own
        own = [one for one in _subfolders(folder) if _stem(one.name) == role]
        found = _named([inner for one in own for inner in InputFile(one).contents()], role)
    if not found:  # Kaggle's download, dropped into the folder as it came
        zips = [source for source in files if source.name.endswith(".zip")]
        found = _named([inner for source in zips for inner in source.contents()], role)
    if not found:
        raise NoTableError(
            f"{folder}: found no {role}.csv or the like among {_listed(files)}. Add it, or pass "
            f"--{role}."
        )
    if len(found) > 1:
        raise InputError(
            f"{folder}: {_listed(found)} could each be the {role} file. Choose with --{role}."
        )
    return found[0]


def _folder_of_tables(data: Path) -> Path:
    """A browser unpacks Kaggle's zip into a subfolder. Both tables come from the same one."""
    folders = [data]
    for _ in range(MAX_FOLDER_DEPTH):
        holding = [folder for folder in folders if _holds_tables(folder)]
        if len(holding) > 1:
            names = " and ".join(map(str, holding[:10]))
            raise InputError(f"{names} could each hold the data. Choose with --data.")
        if holding:
            return holding[0]
        folders = [inner for folder in folders for inner in _subfolders(folder)]
    return data


def _holds_tables(folder: Path) -> bool:
    files = InputFile(folder).contents()
    return bool(
        _named(files, "train")
        or any(_stem(one.name) == "train" for one in _subfolders(folder))
        or any(one.name.endswith(".zip") and _named(one.contents(), "train") for one in files)
    )


def _subfolders(folder: Path) -> list[Path]:
    visible = (one for one in folder.iterdir() if not one.name.startswith((".", "__")))
    return sorted(one for one in visible if one.is_dir() and os.access(one, os.R_OK))


def _stem(name: str) -> str:
    return name.lower().split(".")[0]


def _named(files: list[InputFile], role: str) -> list[InputFile]:
    tables = [one for one in files if one.suffix in TABLES or one.name.endswith(".zip")]
    exact = [one for one in tables if _stem(one.name) == role]
    found = exact or [one for one in tables if role in re.split(r"[\W_]", one.name)]
    # Kaggle's test.csv.zip is a longer, faulty copy of its test.csv.
    plain = {one.name for one in found}
    return [
        one for one in found if not (one.name.endswith(PACKED) and Path(one.name).stem in plain)
    ]


def _listed(sources: list[InputFile]) -> str:
    return ", ".join(source.name for source in sources[:10]) or "no files"
