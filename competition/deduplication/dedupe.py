"""`dedupe`: sorts a list of questions into groups that mean the same."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import logit

from competition.deduplication.against import Against
from competition.deduplication.entries import Entries, row_partitions
from competition.deduplication.groups_page import require_page_room, write_groups_page
from competition.deduplication.near_misses import log_counts
from competition.deduplication.one_list import OneList
from competition.deduplication.review import Review
from competition.deduplication.verdicts import Verdicts, spread_over_rows
from competition.errors import InputError
from competition.reading.input_files import InputFile
from competition.reading.layout import ColumnNames, Reading, parse_columns
from competition.reading.questions import read_questions
from competition.runtime.cache import Cache
from competition.search.collection import Collection, as_collection
from competition.search.index import Index
from competition.serving.choice import ModelChoice, choose_model
from competition.serving.search_profile import Method

File = str | PathLike[str]


def dedupe(
    questions: Any,
    *,
    model: ModelChoice = None,
    threshold: float | None = None,
    ids: Iterable[str] | None = None,
    columns: ColumnNames = None,
    retrieval: Method = "auto",
    retriever: str | None = None,
    cache: File | None = None,
    review: File | None = None,
    encoding: str = "utf-8",
    against: Any = None,
    report: File | None = None,
    same: str | Iterable[str] | None = None,
) -> pd.DataFrame:
    """Return every row in order, with its `group` and whether it is the one to `keep` from that.

    Any other row has the kept question as its `match`, and the `probability` of that pair. A kept
    row that was nearly merged names the other question as `similar`. The answers in the CSV file
    `review` are followed, and it gets new pairs to answer. With `against`, a row goes only if that
    other list or index has it already. Rows merge only if they agree in the columns in `same`.
    """
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, and {threshold} does not.")
    if report is not None:
        require_page_room(Path(report))
    same = [same] if isinstance(same, str) else list(same or ())
    collection = as_collection(questions, ids, columns, keep_renamed=True)
    texts = collection.table["question"].combine_chunks()
    entries = Entries.of(texts, row_partitions(collection, same), _ids(collection))
    answers = Review(None if review is None else Path(review), encoding)

    old_ids = None
    if len(entries.questions):
        work: OneList | Against
        if against is None:
            model = choose_model(model, for_list=True)
            work = OneList(entries, model, retrieval, retriever, threshold, answers, Cache(cache))
        else:
            old = _old_list(against, Reading(encoding, parse_columns(columns)))
            index = _as_index(old, model, retrieval, retriever, cache)
            if isinstance(old, Index):
                old = Collection(old.contents.collection, "The index")
            old_ids = _ids(old)
            partitions = row_partitions(old, same)
            work = Against(
                entries, index.contents, partitions, old_ids, threshold, answers, Cache(cache)
            )
        verdicts = work.verdicts()
        if review is not None:
            work.ask()
    else:
        places = np.empty(0, int)
        words = np.empty(0, object)
        threshold_logit = float(logit(threshold or 0.5))
        verdicts = Verdicts(texts, places, np.empty(0), words, places, words, threshold_logit)

    result = spread_over_rows(collection, entries, verdicts, against is not None, old_ids)
    log_counts(result["apart_by"], is_reviewed=review is not None)
    if report is not None:
        write_groups_page(Path(report), result, is_against=against is not None)
    has_index = isinstance(questions, pd.DataFrame | pd.Series)
    return result.set_axis(questions.index) if has_index else result


def _ids(collection: Collection) -> pa.Array | None:
    table = collection.table
    return table["id"].combine_chunks() if "id" in table.column_names else None


def _old_list(against: Any, reading: Reading) -> Index | Collection:
    """Return the list to check against, without its empty questions."""
    if isinstance(against, str | PathLike):
        path = Path(against)
        if path.is_dir():
            return Index.load(path)
        table = read_questions(InputFile(path), reading, keep_others=True, keep_renamed=True)
        against = Collection(table, path)
    if isinstance(against, Index):
        return against
    old = as_collection(against, None, reading.columns, keep_renamed=True)
    return Collection(old.table.filter(pc.not_equal(old.table["question"], "")), old.source)


def _as_index(
    old: Index | Collection,
    model: ModelChoice,
    retrieval: Method,
    retriever: str | None,
    cache: File | None,
) -> Index:
    if isinstance(old, Collection):
        # Ids stay out of the index, which would refuse one that stands for two rows.
        questions = Collection(old.table.select(["question"]), old.source)
        return Index.build(
            questions, model=model, retrieval=retrieval, retriever=retriever, cache=cache
        )
    if model is not None and not old.contents.model.is_same_as(choose_model(model)):
        raise InputError("An index in --against brings its own model. Leave out --model.")
    if retrieval != "auto" or retriever:
        raise InputError(
            "An index in --against brings its own retrievers. Leave out --retrieval and "
            "--retriever."
        )
    return old
