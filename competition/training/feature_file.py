"""The `features` command: the text features of a file of pairs, with no training."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.features.text import NAMES, text_features
from competition.features.word_vectors import train_vectors
from competition.reading.input_files import InputFile
from competition.reading.layout import Reading
from competition.reading.pairs import read_pairs
from competition.reading.vector_sources import find_vectors
from competition.runtime.files import atomic_write, require_output_file
from competition.runtime.log import inform, progress
from competition.serving.scores_file import typed_ids
from competition.training.lexicon import TRAINED_DIMENSIONS, choose_vectors

CHUNK_ROWS = 400_000


def plain_lexicon(corpus: Corpus, vectors: InputFile | None, seed: int) -> Lexicon:
    """Learn what the text features need, without the further vectors that networks read."""
    chosen = choose_vectors(corpus, vectors) or train_vectors(corpus, TRAINED_DIMENSIONS, seed)
    return Lexicon.learn(corpus, chosen)


def write_features(
    pairs_file: Path,
    output: Path,
    train: Path | None,
    vectors: str | None,
    reading: Reading,
    seed: int,
) -> None:
    require_output_file(output, ".parquet", pairs_file, train)
    pairs = read_pairs(InputFile(pairs_file), reading)
    known = read_pairs(InputFile(train), reading) if train else pairs
    corpus = Corpus.of(known.question1, known.question2)
    lexicon = plain_lexicon(corpus, find_vectors(vectors, (train or pairs_file).parent), seed)

    ids = typed_ids(pairs.ids)
    schema = pa.schema({"id": ids.type} | dict.fromkeys(NAMES, pa.float32()))
    with (
        atomic_write(output) as draft,
        pq.ParquetWriter(draft, schema, use_dictionary=False, write_statistics=False) as writer,
        progress("features", len(pairs)) as advance,
    ):
        for start in range(0, len(pairs), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            if train or len(pairs) > CHUNK_ROWS:
                corpus = Corpus.of(pairs.question1[rows], pairs.question2[rows])
            columns = text_features(corpus, lexicon).values()
            writer.write_table(pa.table([ids[rows], *columns], schema=schema))
            advance(len(corpus.first))
    inform(f"Wrote {len(NAMES)} features of {len(pairs):,} pairs to {output}.")
