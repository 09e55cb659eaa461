"""A CSV of pairs for a person to label. Filled in, even in part, it is a training file."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.features.tokens import flags
from competition.reading.block import Block
from competition.reading.delimited import find_header
from competition.reading.input_files import InputFile
from competition.reading.labels import UNLABELLED, read_labels
from competition.reading.layout import HEADER_SEARCH_ROWS, OTHER, Layout, Reading
from competition.reading.pairs import clean_questions
from competition.reading.tables import read_table
from competition.runtime.files import as_spreadsheet_text, atomic_write, require_output_file
from competition.runtime.folders import locked
from competition.runtime.log import inform

OPEN_PAIRS = 100
OPEN, UNSURE = -1, -2  # the labels of an empty cell, and of one that says "?" or "skip"
ROLES = ("question1", "question2", "label")
IDS = ("id1", "id2")
TEXTS = (*ROLES[:2], *IDS)


@dataclass(frozen=True)
class Review:
    path: Path | None  # without one, there are no answers
    encoding: str = "utf-8"

    def read(self) -> pd.DataFrame:
        """Return each row's `question1`, `question2`, `id1`, `id2`, `label` and `line`."""
        parts = []
        if self.path:
            require_output_file(self.path, ".csv")
            text, encoding = _content(self.path, self.encoding)
            if text.strip():
                layout = Layout(ROLES, reading=Reading(encoding), keep_others=True)
                source = InputFile(self.path)
                parts = [_rows(block, source) for block in read_table(source, layout)]
        return pd.concat(parts) if parts else pd.DataFrame(columns=[*TEXTS, "label", "line"])

    def top_up(self, new_pairs: Callable[[pd.DataFrame], pd.DataFrame]) -> None:
        """Add pairs until 100 are open. `new_pairs` proposes them, given the file's rows. Any that
        it marks `is_due` are added even beyond that.

        The file is read again here, as someone may have saved answers while the pairs were scored.
        """
        if not self.path:
            return
        real = self.path.resolve()
        with locked(real.with_name(f".{real.name}.lock")):  # another run may be here too
            rows = self.read()
            still_open = int((rows["label"] == OPEN).sum())
            proposed = new_pairs(rows)
            due = int(proposed["is_due"].sum()) if "is_due" in proposed else 0
            chosen = proposed[: max(OPEN_PAIRS - still_open, due)]
            _append(self.path, self.encoding, chosen)
        inform(
            f"Added {len(chosen)} pairs to {self.path}, where {still_open + len(chosen)} now await "
            "your 1, 0 or ? under is_duplicate. Then run the same command again."
        )


def _rows(block: Block, source: InputFile) -> pd.DataFrame:
    labels = read_labels(block, source)
    is_empty = flags(pc.equal(pc.utf8_trim_whitespace(block.columns["label"]), ""))
    labels = np.where(labels == UNLABELLED, np.where(is_empty, OPEN, UNSURE), labels)
    rows = pd.DataFrame({"label": labels, "line": block.lines} | dict.fromkeys(IDS, ""))
    for name, cells in block.columns.items():
        if name.removeprefix(OTHER) in TEXTS:
            rows[name.removeprefix(OTHER)] = _as_typed(cells)
    return rows


def _append(path: Path, encoding: str, pairs: pd.DataFrame) -> None:
    """Write new rows in the file's own separator, order of columns and line ending."""
    text, encoding = _content(path, encoding)
    if not text.strip():
        ids = [name for name in IDS if name in pairs]
        text = ",".join(["question1", "question2", "is_duplicate", *ids]) + "\n"
    layout = Layout(ROLES, keep_others=True)
    top = text.removeprefix("\ufeff").splitlines()[:HEADER_SEARCH_ROWS]
    header = find_header(top, InputFile(path), layout)
    names = {
        place: name.removeprefix(OTHER) for name, place in layout.locate(header.names, path).items()
    }
    ending = "\r\n" if "\r\n" in text else "\n"
    added = io.StringIO()
    writer = csv.writer(added, delimiter=header.separator, lineterminator=ending)
    for pair in pairs.to_dict("records"):
        writer.writerow(as_spreadsheet_text(pair.get(names[place], "")) for place in sorted(names))
    if not text.endswith(("\n", "\r")):
        text += ending
    text += added.getvalue()
    # Without a byte-order mark, Excel would read UTF-8 as cp1252, and save other questions.
    content = text.removeprefix("\ufeff").encode("utf-8-sig")
    if encoding != "utf-8":
        try:
            content = text.encode(encoding)
        except UnicodeError:
            inform(f"{encoding} cannot hold the new questions, so {path} is now in UTF-8.")
    with atomic_write(path) as draft:
        draft.write_bytes(content)


def _content(path: Path, encoding: str) -> tuple[str, str]:
    """Return the text and its encoding. We write UTF-8, so `encoding` is for a file saved again."""
    content = path.read_bytes() if path.exists() else b""
    for one in ("utf-8", encoding):
        try:
            return content.decode(one), one
        except (UnicodeError, LookupError):
            continue
    raise InputError(
        f'{path}: this is not {encoding} text. Save it again as "CSV UTF-8" or, if the list of '
        "questions has the same encoding, name that, such as --encoding cp1252."
    )


def _as_typed(questions: pa.Array) -> list[str]:
    """Take off the apostrophe that keeps a spreadsheet from running a question as a formula."""
    texts = clean_questions(questions).to_pylist()
    return [text[1:] if as_spreadsheet_text(text[1:]) == text else text for text in texts]
