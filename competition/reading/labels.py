"""The spellings of a label."""

import numpy as np
import pyarrow.compute as pc

from competition.errors import InputError
from competition.features.arrays import Array
from competition.features.tokens import flags
from competition.reading.block import Block

YES = r"^(1([.,]0*)?(e\+0+)?|true|yes|duplicate|accept)$"
NO = r"^(0([.,]0*)?(e\+0+)?|false|no|no[nt][ _-]?duplicate|reject)$"
BLANK = r"^(|\?|skip|ignore)$"  # an unsure reviewer says ? or skip, and Prodigy says ignore
MINUS_ONE = r"^-1([.,]0*)?$"  # GLUE's unlabelled rows say this, and so do some sets' negatives
UNLABELLED = -1


def read_labels(block: Block, source: object, different: str | None = None) -> Array:
    """`different` is the label that the user has given to pairs that differ, if it is not 0."""
    if "label" not in block.columns:
        return np.full(len(block.lines), 1 if "positive" in block.columns else UNLABELLED, np.int8)
    yes, no, unlabelled = (is_label(block, pattern) for pattern in (YES, NO, BLANK))
    if different == "1":
        yes, no = no, yes
    if different == "-1":
        no = no | is_label(block, MINUS_ONE)
    else:
        unlabelled = unlabelled | is_label(block, MINUS_ONE)
    is_unknown = ~(yes | no | unlabelled)
    if is_unknown.any():
        row = is_unknown.argmax()
        value = block.columns["label"][row].as_py()[:40]
        raise InputError(
            f"{source}, line {block.lines[row]}: the label {value!r} is not 0 or 1. Use 0/1, "
            "true/false, yes/no, duplicate/not duplicate or accept/reject."
        )
    return np.where(unlabelled, UNLABELLED, yes).astype(np.int8)


def is_label(block: Block, pattern: str) -> Array:
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(block.columns["label"]))
    return flags(pc.match_substring_regex(cells, pattern))
