"""Write a test.csv of full size to --output, for measuring time and memory.

It holds the test pairs and then filler: training pairs with a word or two changed, so that hardly
a question repeats.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.common import parser
from competition.reading.input_files import find_table
from competition.reading.layout import Reading
from competition.reading.pairs import PairTable, read_pairs

KAGGLE_ROWS = 2_345_796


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


if __name__ == "__main__":
    main()
