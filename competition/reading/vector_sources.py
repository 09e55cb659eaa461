"""Which word vectors a run uses: a file, one in the data folder, or a download."""

import os
import re
from os import PathLike
from pathlib import Path

from competition.errors import InputError
from competition.reading.input_files import InputFile
from competition.reading.vector_download import DownloadError, download
from competition.reading.vector_files import vector_source
from competition.runtime.log import warn

DEFAULT_NAME = "glove-wiki-gigaword-50"
TRAIN = "train"
_NAME = re.compile(r"(glove|word2vec|fasttext|conceptnet)-[\w-]+")
_FILE = re.compile(r"(glove.*\.(txt|zip)|.*\.vec|.*(vectors|word2vec).*\.(txt|bin))(\.gz|\.zip)?")


def find_vectors(option: str | PathLike[str] | None, data: Path | None) -> InputFile | None:
    """Return the vectors file that `--vectors` means, or None to train the vectors."""
    chosen = os.fspath(option or vectors_in(data) or "")
    if chosen == TRAIN:
        return None
    if chosen and is_path(chosen):
        return vector_source(Path(chosen))
    try:
        return InputFile(download(chosen or DEFAULT_NAME))
    except DownloadError as error:
        if chosen:
            raise InputError(
                f"--vectors {chosen}: the download failed ({error}). Try again, or pass a file or "
                "'train'."
            ) from error
        warn(
            f"{DEFAULT_NAME} cannot be downloaded ({error}), so vectors are trained on the "
            "questions, which scores worse. To do better, stop now, and fix that or pass a GloVe "
            "file in --vectors."
        )
        return None


def is_path(option: str | PathLike[str]) -> bool:
    """Does this `--vectors` name a file, and not a download or `train`?"""
    text = os.fspath(option)
    return text != TRAIN and (not _NAME.fullmatch(text) or Path(text).exists())


def vectors_in(folder: Path | None) -> Path | None:
    files = InputFile(folder).contents() if folder and folder.is_dir() else []
    found = [source for source in files if _FILE.fullmatch(source.name)]
    if len(found) > 1:
        names = ", ".join(source.name for source in found)
        raise InputError(f"{folder}: several vectors files ({names}). Choose with --vectors.")
    return found[0].path if found else None
