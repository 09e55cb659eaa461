"""`Index`: a collection of questions to search, edit and save."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.features.tokens import flags
from competition.models.interface import ModelError
from competition.reading.block import TEXT, cell_text
from competition.reading.layout import ColumnNames, Layout, Reading, parse_columns
from competition.reading.questions import question_table
from competition.runtime.cache import Cache
from competition.runtime.folders import sole_writer
from competition.search.collection import as_collection
from competition.search.contents import Contents, build_contents, with_collection
from competition.search.index_files import index_files, read_index, require_room
from competition.search.queries import QUERIES_AT_ONCE, Match, find_matches
from competition.serving.choice import ModelChoice, choose_model
from competition.serving.manifest import load_stored, replaceable_files, save_stored
from competition.serving.model import Device
from competition.serving.search_profile import Method

Folder = str | PathLike[str]


class Index:
    """A searchable collection with its own copy of the model. Get one from `build` or `load`."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents  # replaced whole, so a search in another thread is undisturbed
        self._removed: list[pa.Table] = []  # the rows that each call of `remove` took out
        self._removals_saved: dict[Path, int] = {}  # how many of those each folder has had

    def __len__(self) -> int:
        return len(self.contents.collection)

    @classmethod
    def build(
        cls,
        questions: Any,
        *,
        model: ModelChoice = None,
        output: Folder | None = None,
        ids: Iterable[str] | None = None,
        columns: ColumnNames = None,
        retrieval: Method = "auto",
        retriever: str | None = None,
        cache: Folder | None = None,
        replace: bool = False,
    ) -> "Index":
        """Index a collection of questions.

        Args:
            questions: Texts, or a table with a `question` column. Its other columns are kept.
            model: A `Model`, its folder, or "starter". By default your latest, else the starter.
            output: A folder to save the index in.
            ids: One id for each question, if the table has none.
            columns: Unusual column names, such as `{"question": "title+body"}`.
            retrieval: How candidates are found: "auto", "bm25", "dense" or "both".
            retriever: A sentence encoder's name or folder, in place of the model's.
            cache: A folder that keeps a long encoding, so that it resumes after a stop.
            replace: Discard any questions that `output` holds and this index lacks.

        Example:
            >>> index = Index.build(pd.read_csv("faq.csv"), output="my-index")
        """
        collection = as_collection(questions, ids, columns).indexable()
        if output is not None:
            require_room(Path(output), [collection], replace)  # before the work, not after
        model = choose_model(model, for_list=True)
        index = cls(build_contents(collection, model, retrieval, retriever, Cache(cache)))
        if output is not None:
            index.save(output, replace=replace)
        return index

    @classmethod
    def load(cls, folder: Folder, *, device: Device = "auto") -> "Index":
        try:
            return cls(read_index(load_stored(Path(folder), "index"), Path(folder), device))
        except ModelError as error:
            raise InputError(f"{folder}: the retriever cannot be loaded: {error}.") from error

    @classmethod
    @contextmanager
    def editing(cls, folder: Folder, *, device: Device = "auto") -> Iterator["Index"]:
        """Load an index to change it, and then save it. Other writers wait meanwhile."""
        if not replaceable_files(Path(folder), "index"):
            raise InputError(f"{folder}: no index here. Check --output, or build the index first.")
        with sole_writer(Path(folder)):
            index = cls.load(folder, device=device)
            yield index
            index.save(folder)

    def save(self, folder: Folder, *, replace: bool = False) -> None:
        """Write to a new or empty folder, or over an earlier index. Other files there stay.

        Stored questions that this index lacks would vanish. Unless `remove` took them out, that
        is refused without `replace`.
        """
        folder = Path(folder)
        contents = self.contents
        replaceable_files(folder, "index")
        with sole_writer(folder):
            removed = self._removed[self._removals_saved.get(folder.resolve(), 0) :]
            require_room(folder, [contents.collection, *removed], replace)
            save_stored(index_files(contents), folder, "index")
            self._removals_saved[folder.resolve()] = len(self._removed)

    def add(
        self,
        questions: Any,
        *,
        ids: Iterable[str] | None = None,
        columns: ColumnNames = None,
        cache: Folder | None = None,
    ) -> None:
        """Extend the index in memory. Only the new questions are encoded. `save` keeps them.

        Args:
            questions: Texts, or a table with a `question` column.
            ids: One id for each question. They are needed if the index has ids, and only then.
            columns: Unusual column names, such as `{"question": "title"}`.
            cache: A folder that keeps a long encoding, so that it resumes after a stop.
        """
        added = as_collection(questions, ids, columns).indexable()
        old = self.contents.collection
        if ("id" in added.column_names) != ("id" in old.column_names):
            raise InputError("The new questions must have ids if the index has, and only then.")
        taken = added["id"].filter(pc.is_in(added["id"], old["id"])) if self.has_ids else []
        if len(taken):
            raise InputError(
                f"The id {taken[0].as_py()!r} is in the index already. Take it out first, "
                "with --remove."
            )
        both = pa.concat_tables([old, added], promote_options="default")
        self.contents = with_collection(self.contents, both, Cache(cache))

    def remove(self, ids: Iterable[str]) -> None:
        """Take out the questions with these ids or, in an index without ids, with these texts.

        This changes the index in memory, and `save` keeps the change.
        """
        old = self.contents.collection
        if isinstance(ids, str):
            raise InputError("remove takes a list of ids, not one text.")
        key = "id" if self.has_ids else "question"
        keys = pa.array(map(cell_text, ids), TEXT)
        missing = keys.filter(pc.invert(pc.is_in(keys, old[key])))
        if len(missing):
            raise InputError(f"The {key} {missing[0].as_py()!r} is not in the index.")
        kept = ~flags(pc.is_in(old[key], keys).combine_chunks())
        if not kept.any():
            raise InputError("That would leave the index empty. Delete its folder instead.")
        self.contents = with_collection(self.contents, old.filter(kept), Cache(None))
        self._removed.append(old.filter(~kept))

    @property
    def has_ids(self) -> bool:
        return "id" in self.contents.collection.column_names

    def search(
        self,
        queries: Any,
        *,
        top: int = 10,
        min_probability: float = 0.0,
        skip_self: bool = False,
        rerank: bool = True,
        columns: ColumnNames = None,
    ) -> list[list[Match]]:
        """Return the matches of each query, best first by the model and the retrievers.

        Args:
            queries: Texts, or a table with a `question` column.
            top: The most matches for each query.
            min_probability: Leave out matches that are less likely than this.
            skip_self: Leave out the row with the query's id or, if there is none, with its text.
            rerank: Score the matches with the model. Without, it is quick and gives no probability.
            columns: Unusual column names, such as `{"question": "title"}`.

        Example:
            >>> index.search(["How do I get a refund?"], top=3)[0][0].question
        """
        if top < 1:
            raise InputError("search takes a top of at least 1.")
        if min_probability and not rerank:
            raise InputError("Without reranking there is no probability, so no least one.")
        contents = self.contents
        reading = Reading(columns=parse_columns(columns))
        asked = question_table(
            queries, Layout(("question",), ("id",) if skip_self else (), reading)
        )
        return [
            matches
            for start in range(0, len(asked), QUERIES_AT_ONCE)
            for matches in find_matches(
                contents,
                asked.slice(start, QUERIES_AT_ONCE),
                top,
                min_probability,
                skip_self,
                rerank,
            )
        ]
