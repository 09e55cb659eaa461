"""How a model prepares a pair. `predict`, `search`, `dedupe` and training all come through here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.cleaning.clean import clean
from competition.cleaning.details import find_details
from competition.cleaning.language import looks_foreign, word_hashes
from competition.cleaning.sentences import copy_keys, without_shared_sentences
from competition.features.arrays import Array
from competition.models.interface import Weights
from competition.models.pretrained.backbone import whole_words
from competition.reading.pairs import PairTable
from competition.runtime.log import inform

APART_LOGIT = -1.0  # the most that a pair gets which a rule keeps apart: a probability of 0.27
COPY_LOGIT = 10.0  # what copies get, unread
READ_CHARACTERS = 600  # the starter's networks read all of a text this long
# Labels overrule a rule that would keep apart this many of their duplicates, and this fraction.
OVERRULING_DUPLICATES, OVERRULING_SHARE = 10, 0.05
COMMON_TOKENS = 40_000  # further down a vocabulary, words of other languages begin
RULES = {
    "language": "a question does not look English",
    "details": "the two questions differ in a number, a sign or an identifier",
    "length": f"a question has over {READ_CHARACTERS} characters of its own",
    "empty": "both questions are empty",
}


class RuleResults(NamedTuple):
    """What is known of some pairs without any network."""

    is_copy: Array
    apart_by: dict[str, Array]  # for each rule in force, the pairs that it keeps apart

    @property
    def is_apart(self) -> Array:
        return np.any([np.zeros_like(self.is_copy), *self.apart_by.values()], axis=0)

    @property
    def rule_numbers(self) -> Array:
        """The place in `RULES` of the first rule that separates each pair, from 1; else 0."""
        never = np.zeros_like(self.is_copy)
        return np.argmax([never, *(self.apart_by.get(rule, never) for rule in RULES)], axis=0)

    def applied(self, logits: Array) -> Array:
        logits = np.where(self.is_apart, logits.clip(max=APART_LOGIT), logits)
        return np.where(self.is_copy, COPY_LOGIT, logits)


class Prepared(NamedTuple):
    """Pairs of rows of `texts`, as the networks are to read them."""

    texts: pa.Array
    first: Array
    second: Array
    rule_results: RuleResults

    def take(self, rows: Array) -> "Prepared":
        apart_by = {rule: is_apart[rows] for rule, is_apart in self.rule_results.apart_by.items()}
        rule_results = RuleResults(self.rule_results.is_copy[rows], apart_by)
        return Prepared(self.texts, self.first[rows], self.second[rows], rule_results)


@dataclass(frozen=True)
class Preparation:
    """By default, texts are read as they come. The starter, and models trained from it, clean
    the texts first.
    """

    cleans: bool = False
    english_words: Array | None = None  # given if the model reads only English
    overruled: Sequence[str] = ()  # the rules that the model's training labels contradict

    def cleaned(self, texts: pa.Array) -> pa.Array:
        return clean(texts) if self.cleans else texts

    def is_foreign(self, cleaned: pa.Array) -> Array:
        if self.english_words is None:
            return np.zeros(len(cleaned), bool)
        return looks_foreign(cleaned, self.english_words)

    def pairs(self, cleaned: pa.Array, first: Array, second: Array) -> Prepared:
        """Prepare pairs of rows of texts that `cleaned` has made."""
        texts, first, second = _used_rows(cleaned, first, second)
        is_copy = np.zeros(len(first), bool)
        both_empty = np.zeros(len(first), bool)
        apart_by = {}
        if self.english_words is not None:
            is_foreign = self.is_foreign(texts)
            apart_by["language"] = is_foreign[first] | is_foreign[second]
        if self.cleans:
            keys = copy_keys(texts)
            is_empty = pc.binary_length(texts).to_numpy() == 0
            both_empty = is_empty[first] & is_empty[second]
            is_copy = (keys[first] == keys[second]) & ~both_empty
            texts, first, second = _used_rows(*without_shared_sentences(texts, first, second))
            is_long = pc.utf8_length(texts).to_numpy() > READ_CHARACTERS
            apart_by["details"] = find_details(texts).differ(first, second)
            apart_by["length"] = is_long[first] | is_long[second]
        can_differ = ~is_copy & (first != second)
        apart_by = {
            rule: is_apart & can_differ
            for rule, is_apart in apart_by.items()
            if rule not in self.overruled
        }
        return Prepared(
            texts, first, second, RuleResults(is_copy, apart_by | {"empty": both_empty})
        )

    def sides(self, question1: pa.Array, question2: pa.Array) -> Prepared:
        """Prepare pairs that come as two columns of the user's own texts."""
        rows = np.arange(len(question1))
        texts = self.cleaned(pa.concat_arrays([question1, question2]))
        return self.pairs(texts, rows, len(rows) + rows)

    def table(self, pairs: PairTable) -> tuple[PairTable, RuleResults]:
        if not self.cleans:  # millions of test pairs are then not copied
            return pairs, RuleResults(np.zeros(len(pairs), bool), {})
        texts, first, second, rule_results = self.sides(pairs.question1, pairs.question2)
        return replace(
            pairs, question1=texts.take(first), question2=texts.take(second)
        ), rule_results

    def suited_to(self, labelled: PairTable) -> "Preparation":
        """Drop a rule that the labels contradict, as when long tickets are marked as duplicates."""
        duplicates = labelled.take(np.flatnonzero(labelled.labels == 1))
        limit = max(OVERRULING_DUPLICATES, OVERRULING_SHARE * len(duplicates))
        overruled = []
        for rule, is_apart in self.table(duplicates)[1].apart_by.items():
            # A few labels in another language do not teach the networks to read it.
            if is_apart.sum() >= limit and rule in ("details", "length"):
                overruled.append(rule)
                inform(
                    f"In {is_apart.sum():,} of your {len(duplicates):,} duplicates {RULES[rule]}, "
                    "so this model will judge such pairs, where the starter keeps them apart."
                )
        return replace(self, overruled=overruled)


def english_words(*networks: Weights) -> Array:
    """Return the words that these English networks know, for a `Preparation`."""
    return word_hashes([word for one in networks for word in whole_words(one, COMMON_TOKENS)])


def _used_rows(texts: pa.Array, first: Array, second: Array) -> tuple[pa.Array, Array, Array]:
    """Return the same pairs, as rows of only the distinct texts that they use."""
    used, places = np.unique(np.append(first, second), return_inverse=True)
    distinct = texts.take(used).dictionary_encode()
    first, second = distinct.indices.to_numpy()[places].reshape(2, -1)
    return distinct.dictionary, first, second
