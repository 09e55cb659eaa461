"""Chooses the word vectors and learns the lexicon."""

import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from competition.cache import Cache, Entry
from competition.digests import code_digest, digest, file_digest
from competition.errors import InputError
from competition.reading.sources import Source
from competition.reading.vector_files import read_vectors, vector_source
from competition.terminal import say
from features.corpus import Corpus
from features.lexicon import Lexicon
from features.word_vectors import WordVectors, coverage, train_vectors

DEFAULT_NAME = "glove-wiki-gigaword-300"
TRAIN = "train"
TRAINED_DIMENSIONS = 64
MIN_COVERAGE = 0.5
_NAME = re.compile(r"(glove|word2vec|fasttext|conceptnet)-[\w-]+")
_FILE = re.compile(r"(glove.*\.(txt|zip)|.*\.vec|.*(vectors|word2vec).*\.(txt|bin))(\.gz|\.zip)?")


def find_vectors(option: str | None, data: Path | None) -> Source | None:
    """Return the vectors file that `--vectors` means, or None to train them."""
    if option == TRAIN:
        return None
    if option:
        is_name = _NAME.fullmatch(option) and not Path(option).exists()
        return _download(option) if is_name else vector_source(Path(option))
    beside = Source(data).contents() if data and data.is_dir() else []
    found = [source for source in beside if _FILE.fullmatch(source.name)]
    if len(found) > 1:
        raise InputError(
            f"{data}: several vectors files ({', '.join(one.name for one in found)}). Choose with "
            "--vectors."
        )
    if found:
        return vector_source(found[0].path)
    try:
        return _download(DEFAULT_NAME)
    except InputError:
        say(
            f"Warning: {DEFAULT_NAME} cannot be downloaded, so vectors are trained on the "
            "questions. A GloVe file in --vectors scores better."
        )
        return None


def choose_vectors(corpus: Corpus, source: Source | None) -> WordVectors | None:
    """Read the vectors, or return None if there are none that suit the questions."""
    if source is None:
        return None
    vectors = read_vectors(source, corpus.words.to_pylist())
    covered = coverage(corpus, vectors)
    if covered < MIN_COVERAGE:
        say(
            f"{source} covers only {covered:.0%} of the questions' words, so vectors are trained "
            "instead."
        )
        return None
    return vectors


def learn_lexicon(
    corpus: Corpus, source: Source | None, own_dimensions: int, seed: int, cache: Cache
) -> tuple[Lexicon, str]:
    """Return the lexicon, and where its vectors came from."""

    def learn() -> Entry:
        vectors = choose_vectors(corpus, source)
        own = train_vectors(corpus, own_dimensions, seed) if vectors and own_dimensions else None
        lexicon = Lexicon.learn(
            corpus, vectors or train_vectors(corpus, TRAINED_DIMENSIONS, seed), own
        )
        return lexicon.arrays | {"pretrained": np.array([vectors is not None])}

    content = [file_digest(source.path), source.members] if source else None
    code = code_digest("features.lexicon", "competition.reading.vector_files")
    key = digest(
        code, corpus.texts, content, own_dimensions, seed, TRAINED_DIMENSIONS, MIN_COVERAGE
    )
    arrays = cache.fetch(f"lexicon-{key}", learn)
    origin = str(source) if arrays.pop("pretrained")[0] else "trained on the questions"
    return Lexicon(dict(sorted(arrays.items()))), origin


def _download(name: str) -> Source:
    from gensim import downloader

    # gensim reports its progress on standard output, and fails in many ways.
    try:
        with redirect_stdout(sys.stderr):
            path = downloader.load(name, return_path=True)
    except Exception as error:
        raise InputError(
            f"--vectors {name}: gensim-data cannot supply it. Check the name and the network, or "
            "pass a file or 'train'."
        ) from error
    return Source(Path(path))
