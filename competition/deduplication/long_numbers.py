"""Learns from a user's answers whether long numbers, such as those of accounts, matter to them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.cleaning.sentences import copy_keys
from competition.deduplication.judge import FEWEST_ANSWERS
from competition.deduplication.pair_scores import PairScores
from competition.features.arrays import Array

# Five digits or more, with no letter, sign or decimal part that would make them a code or a value.
LONG_NUMBER = r"(^|[\s(\[#:])\d{5,}\b([^.,\d]|[.,](\s|$)|$)"
SHARE_OF_ONES = 0.8  # among the answered pairs that are duplicates but for their long numbers


def without_long_numbers(texts: pa.Array) -> pa.Array:
    shorter = texts
    for _ in range(2):  # a match takes up the space before the next, as in a telephone number
        shorter = pc.replace_substring_regex(shorter, LONG_NUMBER, r"\1\2")
    shorter = pc.utf8_trim_whitespace(pc.replace_substring_regex(shorter, " +", " "))
    return pc.if_else(pc.match_substring_regex(shorter, r"\pL"), shorter, texts)


def are_ignored(scores: PairScores, first: Array, second: Array, labels: Array) -> bool:
    """Do the answers show that this user ignores long numbers?"""
    bare = scores.of_other_texts(without_long_numbers(scores.texts))
    is_crossed = (scores.rules(first, second) == "details") & (bare.rules(first, second) == "")
    first, second, labels = first[is_crossed], second[is_crossed], labels[is_crossed]
    keys = copy_keys(bare.texts)
    if labels.sum() < FEWEST_ANSWERS or not labels[keys[first] == keys[second]].all():
        return False
    # A 0 for two questions that differ anyway says nothing about their numbers.
    is_telling = (labels == 1) | (bare.exact(first, second)[0] >= 0)
    return bool(np.mean(labels[is_telling]) >= SHARE_OF_ONES)
