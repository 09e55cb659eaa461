"""Which word vectors a run uses: a file, one in the data folder, or a download."""

import io
import os
import re
import shutil
import socket
from contextlib import redirect_stdout, suppress
from os import PathLike
from pathlib import Path

from competition.errors import InputError
from competition.reading.input_files import InputFile
from competition.reading.vector_files import vector_source
from competition.runtime.log import inform, warn

DEFAULT_NAME = "glove-wiki-gigaword-50"
TRAIN = "train"
TIMEOUT_SECONDS = 20
_NAME = re.compile(r"(glove|word2vec|fasttext|conceptnet)-[\w-]+")
_FILE = re.compile(r"(glove.*\.(txt|zip)|.*\.vec|.*(vectors|word2vec).*\.(txt|bin))(\.gz|\.zip)?")


def find_vectors(option: str | PathLike[str] | None, data: Path | None) -> InputFile | None:
    """Return the vectors file that `--vectors` means, or None to train the vectors."""
    chosen = os.fspath(option or vectors_in(data) or "")
    if chosen == TRAIN:
        return None
    if chosen:
        is_name = _NAME.fullmatch(chosen) and not Path(chosen).exists()
        return _download(chosen) if is_name else vector_source(Path(chosen))
    try:
        return _download(DEFAULT_NAME)
    except InputError:
        warn(
            f"{DEFAULT_NAME} cannot be downloaded, so vectors are trained on the "
            "questions. A GloVe file in --vectors scores better."
        )
        return None


def vectors_in(folder: Path | None) -> Path | None:
    files = InputFile(folder).contents() if folder and folder.is_dir() else []
    found = [source for source in files if _FILE.fullmatch(source.name)]
    if len(found) > 1:
        names = ", ".join(source.name for source in found)
        raise InputError(f"{folder}: several vectors files ({names}). Choose with --vectors.")
    return found[0].path if found else None


def _download(name: str) -> InputFile:
    from gensim import downloader

    cached = Path(downloader.BASE_DIR, name, f"{name}.gz")
    if cached.is_file():  # gensim would ask the network even so
        return InputFile(cached)
    # A stopped download leaves this folder, and gensim then fails to remove it every time.
    shutil.rmtree(Path(downloader.BASE_DIR, f"{name}_tmp"), ignore_errors=True)
    inform(f"Downloading the word vectors {name} to {cached.parent}.")
    # gensim sets no timeout, stores any reply as its list of files, reports its progress after
    # every 8 KiB, and fails in many ways.
    listing = Path(downloader.BASE_DIR, "information.json")
    timeout = socket.getdefaulttimeout()
    earlier = listing.read_bytes() if listing.is_file() else None
    socket.setdefaulttimeout(TIMEOUT_SECONDS)
    try:
        with redirect_stdout(io.StringIO()):
            return InputFile(Path(downloader.load(name, return_path=True)))
    except Exception as error:
        with suppress(OSError):
            listing.write_bytes(earlier) if earlier is not None else listing.unlink()
        raise InputError(
            f"--vectors {name}: gensim-data cannot supply it. Check the name and the network, or "
            "pass a file or 'train'."
        ) from error
    finally:
        socket.setdefaulttimeout(timeout)
