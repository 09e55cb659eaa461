"""A CSV of pairs for a person to label. Filled in, even in part, it is a training file."""

import csv
import io
from pathlib import Path

import pandas as pd
import pyarrow as pa

from competition.errors import InputError
from competition.reading.delimited import Header, find_header
from competition.reading.layout import HEADER_SEARCH_ROWS, Layout, Reading
from competition.reading.pairs import UNLABELLED, clean_questions, read_labels
from competition.reading.sources import Source
from competition.reading.tables import read_table
from competition.runtime.files import as_spreadsheet_text, atomic_write, require_output_file
from competition.runtime.log import inform

OPEN_PAIRS = 100
ROLES = ("question1", "question2", "label")
NEW_FILE = "question1,question2,is_duplicate\n"


def read_review(path: Path, encoding: str) -> pd.DataFrame:
    """Return each row's `question1`, `question2`, `label` and `line`."""
    require_output_file(path, ".csv")
    text, encoding = _content(path, encoding)
    layout, source = Layout(ROLES, reading=Reading(encoding)), Source(path)
    rows = [
        {side: _as_typed(block.columns[side]) for side in ROLES[:2]}
        | {"label": read_labels(block, source), "line": block.lines}
        for block in (read_table(source, layout) if text.strip() else ())
    ]
    return pd.concat(map(pd.DataFrame, rows)) if rows else no_review()


def no_review() -> pd.DataFrame:
    return pd.DataFrame({name: [] for name in (*ROLES, "line")})


def extend_review(path: Path, encoding: str, candidates: list[tuple[str, str]]) -> None:
    """Add the first new candidates, until 100 pairs are open. All that the file holds stays.

    The file is read again here, as someone may have saved answers while the pairs were scored.
    """
    rows = read_review(path, encoding)
    known = {frozenset(pair) for pair in rows[list(ROLES[:2])].to_numpy()}
    still_open = int((rows["label"] == UNLABELLED).sum())
    chosen = [pair for pair in candidates if frozenset(pair) not in known]
    chosen = chosen[: max(OPEN_PAIRS - still_open, 0)]
    _append(path, encoding, chosen)
    inform(
        f"Added {len(chosen)} pairs to {path}, where {still_open + len(chosen)} now await your "
        "1 or 0 under is_duplicate. Then run the same command again."
    )


def _append(path: Path, encoding: str, pairs: list[tuple[str, str]]) -> None:
    """Write new rows in the file's own separator, order of columns and line ending."""
    text, encoding = _content(path, encoding)
    text, layout = text if text.strip() else NEW_FILE, Layout(ROLES)
    top = text.removeprefix("\ufeff").splitlines()[:HEADER_SEARCH_ROWS]
    header: Header = find_header(top, Source(path), layout)
    places, ending = layout.locate(header.names, path), "\r\n" if "\r\n" in text else "\n"
    added = io.StringIO()
    writer = csv.writer(added, delimiter=header.separator, lineterminator=ending)
    for pair in pairs:
        cells = {places[side]: one for side, one in zip(ROLES[:2], pair, strict=True)}
        writer.writerow(as_spreadsheet_text(cells.get(n, "")) for n in range(len(header.names)))
    text += ending * (not text.endswith(("\n", "\r"))) + added.getvalue()
    try:
        content = text.encode(encoding)
    except UnicodeError:
        inform(f"{encoding} cannot hold the new questions, so {path} is now in UTF-8.")
        content = text.encode("utf-8-sig")  # the mark tells Excel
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
