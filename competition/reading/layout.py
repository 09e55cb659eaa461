"""Which column of a table plays which part."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from competition.errors import InputError

HEADER_SEARCH_ROWS = 50
_STEMS = ("question", "sentence", "text", "q", "s", "sent", "string")
USUAL_NAMES = {
    "question1": [*(stem + end for stem in _STEMS for end in "1a"), "#1string"],
    "question2": [*(stem + end for stem in _STEMS for end in "2b"), "#2string"],
    "label": ["isduplicate", "label", "labels", "duplicate", "quality", "target", "isparaphrase"],
    "question": ["question", "questions", "query", "text"],
    "id": ["testid", "id", "pairid", "questionid", "qid", "queryid", "idx", "index"],
}
_RANKED = ("id", "question")  # of several usual names, the earliest wins


def plain(name: str) -> str:
    """A column's name without its case, spaces and joining marks."""
    return re.sub(r"[\s_\-.\ufeff]", "", name).casefold()


ColumnNames = str | Mapping[str, str] | None


def parse_columns(option: ColumnNames) -> dict[str, str]:
    """Read `role=NAME,role=NAME`, or check the same as a mapping."""
    if isinstance(option, Mapping):
        parts = [f"{role}={name}" for role, name in option.items()]
    else:
        parts = option.split(",") if option else []
    named = {}
    for part in parts:
        role, _, name = (text.strip() for text in part.partition("="))
        role = {"is_duplicate": "label", "test_id": "id"}.get(role, role)
        if role not in USUAL_NAMES or not name:
            raise InputError(
                f"--columns: cannot read {part!r}. Write it like "
                "question1=NAME,question2=NAME,label=NAME,id=NAME."
            )
        named[role] = name
    return named


@dataclass(frozen=True)
class Layout:
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    named: dict[str, str] = field(default_factory=dict)  # from --columns
    lenient: bool = False  # a named column may be absent, leaving the usual names
    keep_rest: bool = False  # other columns are returned too, under their own names

    def fit(self, row: Sequence[str]) -> int:
        """How many parts this row would fill as the header."""
        return sum(bool(self._candidates(role, row)) for role in self.required + self.optional)

    def find_header(self, rows: Sequence[Sequence[str]]) -> int:
        """Choose among a table's first rows: a title may stand above the header."""
        likeness = [(self.fit(row), sum(map(bool, row))) for row in rows]
        return likeness.index(max(likeness))

    def locate(self, header: Sequence[str], source: object) -> dict[str, int]:
        found = ", ".join(repr(name[:40]) for name in header[:30]) or "none"
        places: dict[str, int] = {}
        for role in self.required + self.optional:
            candidates = self._candidates(role, header)
            if len(candidates) > 1:
                problem = f"several columns could be {role}"
            elif candidates and candidates[0] in places.values():
                problem = f"one column cannot also be {role}"
            elif candidates:
                places[role] = candidates[0]
                continue
            elif role in self.required or (role in self.named and not self.lenient):
                wanted = self.named.get(role, "is_duplicate" if role == "label" else role)
                problem = f"no {wanted} column"
            else:
                continue
            remedy = "Rename one." if self.keep_rest else f"Name it with --columns {role}=NAME."
            raise InputError(f"{source}: {problem}. The columns found are {found}. {remedy}")
        if self.keep_rest:
            for place, name in enumerate(name.strip() for name in header):
                if name in places and places[name] != place:
                    raise InputError(f"{source}: the column {name!r} is repeated. Rename one.")
                if name and place not in places.values():
                    places[name] = place
        return places

    def _candidates(self, role: str, header: Sequence[str]) -> list[int]:
        names = [plain(name) for name in header]
        if role in self.named:
            exact = [i for i, name in enumerate(header) if name.strip() == self.named[role]]
            alike = [i for i, name in enumerate(names) if name == plain(self.named[role])]
            if alike or not self.lenient:
                return exact or alike
        taken = [plain(name) for name in self.named.values()]
        usual = [name for name in USUAL_NAMES[role] if name in names and name not in taken]
        if role in _RANKED:
            usual = usual[:1]
        return [i for i, name in enumerate(names) if name in usual]
