"""Write inputs of full size to --output, for measuring time and memory.

`test.csv` holds the test pairs and then filler: training pairs with a word or two changed, so that
hardly a question repeats. `vectors.txt` is --vectors widened and lengthened to the default GloVe's
size. It knows no more than the original did.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.common import parser
from competition.reading.layout import Reading
from competition.reading.pairs import PairTable, read_pairs
from competition.reading.sources import find_table
from competition.reading.vector_files import read_vectors, vector_source

KAGGLE_ROWS = 2_345_796
GLOVE_WORDS, GLOVE_DIMENSIONS = 400_000, 300


def garbled(questions: pa.Array, rng: np.random.Generator) -> pa.Array:
    split = pc.utf8_split_whitespace(questions)
    words, offsets = split.flatten(), split.offsets.to_numpy()
    places = np.arange(len(words))
    for _ in range(2):
        changed = offsets[:-1] + rng.integers(np.diff(offsets))
        places[changed] = rng.integers(len(words), size=len(changed))
    lists = pa.LargeListArray.from_arrays(offsets, words.take(places))
    return pc.binary_join(lists, pa.scalar(" ", words.type))


def filled_up(test: PairTable, train: PairTable, rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    filler = train.take(rng.integers(len(train), size=max(rows - len(test), 1)))
    sides = {
        side: pa.concat_arrays([getattr(test, side), garbled(getattr(filler, side), rng)])[:rows]
        for side in ("question1", "question2")
    }
    table: pd.DataFrame = pa.table(sides).to_pandas()
    return table.rename_axis("test_id")


def write_widened(vectors: Path, path: Path) -> None:
    words, matrix = read_vectors(vector_source(vectors), [])
    turn = np.random.default_rng(0).normal(size=(GLOVE_DIMENSIONS, matrix.shape[1]))
    wide = matrix @ np.linalg.qr(turn)[0].T  # keeps every length and angle
    names = words.to_pylist() + [f"unused{number}" for number in range(GLOVE_WORDS - len(words))]
    lines = [" ".join(f"{value:.5f}" for value in row) for row in wide.tolist()]
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{name} {lines[n % len(lines)]}\n" for n, name in enumerate(names))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--output", type=Path, required=True, help="a new folder")
    options.add_argument("--rows", type=int, default=KAGGLE_ROWS)
    arguments = options.parse_args()
    arguments.output.mkdir(parents=True)
    test, train = (
        read_pairs(find_table(arguments.data, one), Reading()) for one in ("test", "train")
    )
    filled_up(test, train, arguments.rows).to_csv(arguments.output / "test.csv")
    if arguments.vectors:
        write_widened(Path(arguments.vectors), arguments.output / "vectors.txt")


if __name__ == "__main__":
    main()
