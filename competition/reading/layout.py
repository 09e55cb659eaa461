"""Which row of a table is its header, and which column plays which part."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from competition.errors import InputError
from competition.runtime.log import warn

HEADER_SEARCH_ROWS = 50
MOST_PEEKED_AT = 30  # columns
# With `id=none`, the rows are numbered. With `label=none`, every `positive` is a duplicate.
NONE = "none"
OTHER = "+"  # marks a column that plays no part, before its own name
JOINED = "&"  # marks a further column of a part, as in `question&1`
# A column with no name is called this, followed by its position.
UNNAMED = "unnamed_"
_STEMS = ("question", "sentence", "text", "q", "s", "sent", "string")
USUAL_NAMES = {
    "question1": [*(stem + end for stem in _STEMS for end in "1a"), "#1string", "anchor"],
    "question2": [*(stem + end for stem in _STEMS for end in "2b"), "#2string", "positive"],
    "label": ["isduplicate", "label", "labels", "duplicate", "quality", "target", "isparaphrase"],
    "question": ["question", "questions", "query", "text"],
    "group": [],  # has no usual name: --columns must give one
    "fold": [],  # likewise
    "id": ["testid", "id", "pairid", "questionid", "qid", "queryid", "idx", "index"],
}
# `different=VALUE` stands among the columns' names, and says which label means "not a duplicate".
DIFFERENT, DIFFERENT_VALUES = "different", ("0", "1", "-1")
# If a file has several usual names for one of these parts, the earliest in the list wins.
_RANKED = ("id", "question")

ColumnNames = str | Mapping[str, str] | None
Row = Sequence[str]


def plain(name: str) -> str:
    """A column's name without its case, spaces and joining marks."""
    return re.sub(r"[\s_\-.:\ufeff]", "", name).casefold()


def is_title(name: str) -> bool:
    return not {"title", "subject", "summary"}.isdisjoint(_words(name)) and not is_id(name)


def is_id(name: str) -> bool:
    """Such as `qid1`, `#1 ID` and `pairId`, or the row numbers that pandas saves."""
    return not {"id", "ids", "qid", "idx", "index", "unnamed"}.isdisjoint(_words(name))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def parse_columns(option: ColumnNames) -> dict[str, str]:
    """Read `role=NAME,role=NAME`, or check the same as a mapping."""
    if isinstance(option, Mapping):
        parts = [f"{role}={name}" for role, name in option.items()]
    else:
        # A comma within a name is followed by no role.
        parts = re.split(r",(?=\s*\w+\s*=)", option) if option else []
    named: dict[str, str] = {}
    for part in parts:
        role, _, name = (text.strip() for text in part.partition("="))
        role = {"is_duplicate": "label", "test_id": "id"}.get(role, role)
        if role == DIFFERENT and name not in DIFFERENT_VALUES:
            raise InputError(
                f"--columns: {part!r} must give the label of pairs that differ: 0, 1 or -1."
            )
        if role not in (*USUAL_NAMES, DIFFERENT) or not name:
            raise InputError(
                f"--columns: cannot read {part!r}. Write it like "
                "question1=NAME,question2=NAME,label=NAME,id=NAME."
            )
        if role in named:
            raise InputError(
                f"--columns names {role} twice. To join two columns, "
                f"write {role}={named[role]}+{name}."
            )
        named[role] = name
    return named


@dataclass(frozen=True)
class Reading:
    """How to read users' files."""

    encoding: str = "utf-8"
    columns: dict[str, str] = field(default_factory=dict)
    header: bool = True  # without one, the columns are named 1, 2, 3...

    def without(self, role: str) -> "Reading":
        kept = {other: name for other, name in self.columns.items() if other != role}
        return replace(self, columns=kept)


@dataclass(frozen=True)
class Layout:
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    reading: Reading = Reading()
    # If set, a named column that is absent falls back to the usual names, and these may be missing.
    may_lack: tuple[str, ...] | None = None
    # If several sheets fit, the one with this word in its title wins.
    sheet: str = ""
    keep_others: bool = False
    keep_renamed: bool = False  # a part's column also comes back under its own, other name
    # The first few others come back only to be looked at, so lists and the like may be left out.
    peek_at_others: bool = False

    def fit(self, row: Row) -> int:
        """Count the parts, such as `question1` or `label`, that this row names as a header."""
        return sum(bool(self._candidates(role, row)) for role in self.required + self.optional)

    def is_header(self, row: Row) -> bool:
        return all(self._candidates(role, row) for role in self.required)

    def names(self, role: str) -> bool:
        """Did the user name this part's column, or one that is joined to it?"""
        return role.partition(JOINED)[0] in self.reading.columns

    def find_header(self, rows: Sequence[Row]) -> int | None:
        """The first row that names every required column. Titles may stand above it."""
        wide = [number for number, row in enumerate(rows) if _filled(row) > 1]
        for number, row in enumerate(rows):
            if not self.is_header(row):
                continue
            below = next((rows[later] for later in wide if later > number), [])
            is_plural = "questions" in map(plain, row)
            if _filled(row) == 1 and self.is_header(below) and (is_plural or self.fit(below) > 1):
                continue  # a title such as "Questions"
            if self.fit(row) == 1 and number - 1 in wide and _end(rows[number - 1]) >= _end(row):
                return None  # the table has begun, and one of its cells says "text"
            return number
        return None

    def likeliest(self, rows: Sequence[Row]) -> Row:
        """Where no header is found, return the row to show in the error message."""
        best = max(rows, key=self.fit)
        first_wide = next((row for row in rows if _filled(row) > 1), next(filter(any, rows), []))
        return best if self.fit(best) and len(self.required) > 1 else first_wide

    def locate(self, header: Row, source: object, is_a_row: bool = False) -> dict[str, int]:
        """Return each part's column. `is_a_row` says that the header could be a row of data."""
        header = header if self.reading.header else [str(n + 1) for n in range(len(header))]
        places = dict[str, int]()
        refusal = partial(self._refusal, header=header, source=source, is_a_row=is_a_row)
        for role in self.required + self.optional:
            if parts := self._joined_columns(role, header):
                places[role] = parts[0]
                places |= {f"{role}{JOINED}{n}": place for n, place in enumerate(parts[1:], 1)}
                continue
            candidates = self._candidates(role, header)
            if (
                role == "label"
                and candidates == [places.get("question2")]
                and not self._named(role)
            ):
                places |= _contrastive_columns(header)
                continue
            if len(candidates) > 1:
                raise refusal(f"several columns could be {role}", role)
            if candidates and candidates[0] in places.values():
                raise refusal(f"one column cannot also be {role}", role)
            wanted = self._named(role) or ("is_duplicate" if role == "label" else role)
            missed = self._named(role) and plain(wanted) not in map(plain, header)
            needed = role in self.required or (missed and role not in (self.may_lack or ()))
            if needed and not candidates:
                raise refusal(f"no {wanted} column", role)
            if missed:
                used = repr(header[candidates[0]]) if candidates else "no column"
                warn(f"{source} has no {wanted} column, so {used} is its {role}.")
            if candidates:
                places[role] = candidates[0]
        self._report_unused_title(header, places, source)
        if self.peek_at_others:
            return places | dict(islice(_other_columns(header, places, []).items(), MOST_PEEKED_AT))
        if not self.keep_others:
            return places
        renamed = [role for role, place in places.items() if plain(header[place]) != role]
        also_kept = renamed if self.keep_renamed and self.reading.header else []
        return places | _other_columns(header, places, also_kept)

    def _named(self, role: str) -> str | None:
        name = self.reading.columns.get(role, NONE)
        return None if name == NONE else name

    def _joined_columns(self, role: str, header: Row) -> list[int]:
        """Return the columns of a name such as `title+text`, if it is one and all are there."""
        name = self.reading.columns.get(role, "")
        names = [plain(one) for one in header]
        parts = [plain(part) for part in name.split("+")]
        is_joined = role.startswith("question") and len(parts) > 1 and plain(name) not in names
        if not (is_joined and set(parts) <= set(names)):
            return []
        if len(set(parts)) < len(parts):
            raise InputError(f"--columns {role}={name} names a column twice. Name each once.")
        return [names.index(part) for part in parts]

    def _report_unused_title(self, header: Row, places: dict[str, int], source: object) -> None:
        role = self.required[0]
        if not role.startswith("question") or role in self.reading.columns:
            return
        for place, name in enumerate(header):
            if is_title(name) and place not in places.values():
                joined = f"{role}={name.strip()}+{header[places[role]].strip()}"
                warn(
                    f"{source}: the column {name!r} is not compared. To include it, use --columns "
                    f"{shlex.quote(joined)}."
                )
                return

    def _refusal(
        self, problem: str, role: str, header: Row, source: object, is_a_row: bool
    ) -> InputError:
        found = ", ".join(repr(name[:40]) for name in header[:30]) or "none"
        remedy = f"Name it with --columns {role}={'NAME' if self.reading.header else 'NUMBER'}."
        if self.required == ("id",) and self.keep_others:  # --columns does not describe --extra
            remedy = "Give one column the name id."
        elif is_a_row and self.reading.header and not self.fit(header):
            parts = list(self.required)
            if "label" in self.optional and len(header) > 2:
                parts.append("label")
            places = ",".join(f"{part}={number}" for number, part in enumerate(parts, 1))
            remedy += f" If that is a row of data, use --no-header --columns {places}."
        return InputError(f"{source}: {problem}. The columns found are {found}. {remedy}")

    def _candidates(self, role: str, header: Row) -> list[int]:
        names = [plain(name) for name in header]
        named = self.reading.columns
        if role == "id" and named.get(role) == NONE:
            return []
        if role == "label" and named.get(role) == NONE:
            return [place for place, name in enumerate(names) if name == "positive"]
        if parts := self._joined_columns(role, header):
            return parts[:1]
        if role in named:
            exact = [i for i, name in enumerate(header) if name.strip() == named[role]]
            alike = [i for i, name in enumerate(names) if name == plain(named[role])]
            if alike or self.may_lack is None:
                return exact or alike
        taken = [plain(named[one]) for one in self.required + self.optional if one in named]
        usual = [name for name in USUAL_NAMES[role] if name in names and name not in taken]
        if role == "label" and not usual and "positive" in names:
            usual = ["positive"]  # sentence-transformers' columns are their own labels
        if role in _RANKED:
            usual = usual[:1]
        return [i for i, name in enumerate(names) if name in usual]


def _contrastive_columns(header: Row) -> dict[str, int]:
    """Beside an `anchor`, a `positive` is a duplicate, and any number of negatives are not."""
    names = enumerate(map(plain, header))
    return {name: place for place, name in names if re.fullmatch(r"positive|negative\d*", name)}


def _other_columns(header: Row, places: dict[str, int], also_kept: list[str]) -> dict[str, int]:
    """Return the columns that play no part. Those that were joined come back on their own too."""
    joined = {role.partition(JOINED)[0] for role in places if JOINED in role} | {*also_kept}
    taken = [place for role, place in places.items() if role.partition(JOINED)[0] not in joined]
    others: dict[str, int] = {}
    for place, name in enumerate(map(str.strip, header)):
        if place not in taken:
            name = name or f"{UNNAMED}{place + 1}"
            if OTHER + name in others:
                name += f"_{place + 1}"
            others[OTHER + name] = place
    return others


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _end(row: Row) -> int:
    return max(place for place, cell in enumerate(row) if cell.strip())
