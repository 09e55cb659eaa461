"""Are these questions English? That is all that choosing an encoder needs to know."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.features.corpus import STOP_WORDS, Corpus
from competition.features.tokens import flags

SAMPLE_ROWS = 5000
# Common in other languages that use the Latin alphabet, and rare in English.
FOREIGN_WORDS = """
    de la el que en los las por para con una es mi como le les des est je un pour comment pas du
    der das und ist ich wie nicht ein eine kann mein meine il di che per non si um uma em os meu
    het een ik hoe van mijn yang apa saya bagaimana dan bir ve ne nie jak czy och att jag hur og
    jeg ja miten
""".split()


def is_english(questions: pa.Array) -> bool:
    sample = questions.take(np.arange(0, len(questions), len(questions) // SAMPLE_ROWS + 1))
    corpus = Corpus.of(sample, sample)
    counts = np.bincount(corpus.tokens, minlength=len(corpus.words)) * corpus.is_word
    foreign = corpus.is_among(FOREIGN_WORDS) | ~flags(pc.string_is_ascii(corpus.words))
    english = counts[corpus.is_among(STOP_WORDS)].sum()
    return bool(counts[foreign].sum() <= max(english / 2, 0.05 * counts.sum()))
