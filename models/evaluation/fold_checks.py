"""Checks folds that come from elsewhere."""

import numpy as np

from competition.models.interface import Array


def count_split(groups: Array, folds: Array) -> int:
    """Count the groups whose rows lie in more than one fold."""
    order = np.lexsort((folds, groups))
    groups, folds = groups[order], folds[order]
    is_split = (groups[1:] == groups[:-1]) & (folds[1:] != folds[:-1])
    return len(np.unique(groups[1:][is_split]))


def are_same_folds(one: Array, other: Array) -> bool:
    """Do they split the rows alike, whatever numbers they give the folds?"""
    return count_split(one, other) == count_split(other, one) == 0
