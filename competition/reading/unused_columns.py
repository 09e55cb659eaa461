"""Finds the numbers in a training file that training does not read, such as weights or scores."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.reading.block import TEXT, Block
from competition.reading.labels import BLANK, NO, YES
from competition.reading.layout import OTHER, is_id
from competition.runtime.log import warn

WHOLE_NUMBER = r"^-?\d+$"
NUMBER = r"^([-+]?[.,]?\p{Nd}[\p{Nd}.,]*(e[-+]?\d+)?%?|nan?|n/a|null|none)$"
NEARLY_ALL = 0.9  # of the rows; a stray note or a #N/A must not hide a column


class UnusedColumns:
    """Give it every block that was read with `peek_at_others`."""

    def __init__(self) -> None:
        self._numbers: dict[str, list[pa.Array]] = {}  # each column's distinct ones, for each block
        self._text_cells = Counter[str]()
        self._rows = 0

    def note(self, block: Block) -> None:
        self._rows += len(block.lines)
        for key, cells in block.columns.items():
            name = key.removeprefix(OTHER)
            if key.startswith(OTHER) and not is_id(name):
                cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
                fits = pc.match_substring_regex(cells, f"{NUMBER}|{YES}|{NO}|{BLANK}")
                self._text_cells[name] += fits.false_count
                self._numbers.setdefault(name, []).append(cells.filter(fits).unique())

    @property
    def numeric(self) -> list[str]:
        """Those whose numbers or truth values vary, and do not just number the rows."""
        names = []
        for name, parts in self._numbers.items():
            values = pa.chunked_array(parts, TEXT).unique()
            values = values.filter(pc.not_equal(values, ""))
            are_whole = pc.match_substring_regex(values, WHOLE_NUMBER).false_count == 0
            is_key = are_whole and len(values) >= NEARLY_ALL * self._rows
            is_text = self._text_cells[name] > (1 - NEARLY_ALL) * self._rows
            if len(values) > 1 and not (is_key or is_text):
                names.append(name)
        return names

    def require_no_label(self, source: object) -> None:
        """For a file whose pairs would all be taken for duplicates."""
        if names := self.numeric:
            raise InputError(
                f"{source}: every anchor and positive would be learned as a duplicate, whatever "
                f"{' or '.join(map(repr, names))} says. If that is the label, add "
                f"label={names[0]} to --columns. If it is not, add label=none."
            )

    def report(self, source: object) -> None:
        if names := self.numeric:
            warn(
                f"{source}: training does not use the column(s) {', '.join(map(repr, names))}. "
                "Every row weighs the same, and features of your own go in --extra."
            )
