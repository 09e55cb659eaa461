"""Are these questions English? That decides which encoders can read them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.features.arrays import Array, row_sums
from competition.features.corpus import STOP_WORDS, Corpus
from competition.features.tokens import flags

SAMPLE_ROWS = 5000
# Common in other languages that use the Latin alphabet, and rare in English.
FOREIGN_WORDS = """
    de la el que en los las por para con una es mi como le les des est je un pour comment pas du
    der das und ist ich wie nicht ein eine kann mein meine il di che per non si um uma em os meu
    het een ik hoe van mijn yang apa saya bagaimana dan bir ve ne nie jak czy och att jag hur og
    jeg ja miten cómo qué dónde puedo cuál cuando cuándo tengo quiero del lo mis este esta hay
    mon mes quel quelle quels pourquoi vous votre où qui sur avec dans puis au aux ou
    warum wo wann mit für auf zu bei wird habe meinen sie wir auch funktioniert
    mia mio posso perché sono della dove não minha onde você voor niet waar waarom
    kan wat hvordan hva hvor varför nasıl nedir neden için się gdzie mogę cara tidak
""".split()


def is_english(questions: pa.Array) -> bool:
    sample = questions.take(np.arange(0, len(questions), len(questions) // SAMPLE_ROWS + 1))
    corpus = Corpus.of(sample, sample)
    counts = np.bincount(corpus.tokens, minlength=len(corpus.words)) * corpus.is_word
    foreign = corpus.is_among(FOREIGN_WORDS) | ~flags(pc.string_is_ascii(corpus.words))
    english = counts[corpus.is_among(STOP_WORDS)].sum()
    return bool(counts[foreign].sum() <= max(english / 2, 0.05 * counts.sum()))


def looks_foreign(questions: pa.Array) -> Array:
    """Judge each question alone. One foreign word is not enough, as names have those too."""
    if not len(questions):
        return np.zeros(0, bool)
    corpus = Corpus.of(questions, questions)
    accented = corpus.is_word & ~flags(pc.string_is_ascii(corpus.words))
    other_script = flags(pc.match_substring_regex(corpus.words, r"[^\P{L}\p{Latin}]"))

    def count(of_words: Array) -> Array:
        return row_sums(of_words[corpus.tokens], corpus.offsets)[corpus.first]

    foreign = count(corpus.is_among(FOREIGN_WORDS) | accented)
    english = count(corpus.is_among(STOP_WORDS))
    mostly_other_script = 2 * count(other_script) >= count(corpus.is_word).clip(min=1)
    return np.asarray(((foreign >= 2) & (foreign > english)) | mostly_other_script)
