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
from competition.deduplication.ignoring import Ignored, credit_ignoring, suggest_ignoring
from competition.deduplication.near_misses import explained, log_counts
from competition.deduplication.one_list import OneList
from competition.deduplication.review import Review
from competition.deduplication.titles import require_equal_titles
from competition.deduplication.verdicts import Verdicts, spread_over_rows
from competition.errors import InputError
from competition.reading.block import TEXT
from competition.reading.input_files import InputFile
from competition.reading.layout import ColumnNames, Reading, parse_columns
from competition.reading.questions import read_questions
from competition.runtime.cache import Cache
from competition.search.collection import Collection, as_collection, questions_of
from competition.search.contents import Contents, build_contents, with_collection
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
    ignore: str | Iterable[str] | None = None,
) -> pd.DataFrame:
    """Sort questions into groups of duplicates, and mark one to keep from each.

    Args:
        questions: Texts, or a table with a `question` column.
        model: A `Model`, its folder, or "starter". By default your latest model, else the starter.
        threshold: The probability from which questions merge. By default 0.5, and your answers.
        ids: One id for each question, if the table has none.
        columns: Unusual column names, such as `{"question": "title+body"}`.
        retrieval: How candidates are found: "auto", "bm25", "dense" or "both".
        retriever: A sentence encoder's name or folder, in place of the model's.
        cache: A folder that keeps vectors and scores for the next call.
        review: A CSV file. Its answers are followed, and it gets new pairs to answer.
        encoding: The encoding of the files in `against` and `review`.
        against: Another list, file or `Index`. A row is then dropped only if that has it already.
        report: An HTML file to write, which shows the groups and the near misses.
        same: Columns in which rows must agree before they merge.
        ignore: Regular expressions, whose matches are removed before any comparison.

    Returns:
        Every row in order, with its `group` and whether it is the one to `keep`. Any other row has
        the kept question as its `match`, and that pair's `probability`. A kept row that was nearly
        merged names the other question as `similar`.

    Example:
        >>> rows = dedupe(["How do I reset my password?", "I forgot my password", "Any refunds?"])
        >>> rows[rows["keep"]]
    """
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, and {threshold} does not.")
    if report is not None:
        require_page_room(Path(report))
    same = _as_list(same)
    ignored = Ignored(_as_list(ignore))
    collection = as_collection(questions, ids, columns, keep_renamed=True)
    texts = questions_of(collection.table)
    entries = Entries.of(texts, row_partitions(collection, same), _ids(collection))
    answers = Review(None if review is None else Path(review), encoding)

    old_ids = None
    work: OneList | Against | None = None
    if len(entries.questions):
        if against is None:
            old = collection
            model = choose_model(model, for_list=True)
            work = OneList(
                entries, model, retrieval, retriever, threshold, ignored, answers, Cache(cache)
            )
        else:
            given = _old_list(against, Reading(encoding, parse_columns(columns)))
            old = (
                Collection(given.contents.collection, "The index")
                if isinstance(given, Index)
                else given
            )
            old_ids = _ids(old)
            partitions = row_partitions(old, same)
            contents = _searchable(given, ignored, model, retrieval, retriever, Cache(cache))
            work = Against(
                entries,
                contents,
                questions_of(old.table),
                partitions,
                old_ids,
                threshold,
                ignored,
                answers,
                Cache(cache),
            )
        verdicts = work.verdicts()
        if "question" not in parse_columns(columns):
            require_equal_titles(
                collection, old, verdicts.unasked_matches(entries, against is None)
            )
        if review is not None:
            work.ask()
    else:
        places = np.empty(0, int)
        words = np.empty(0, object)
        threshold_logit = float(logit(threshold or 0.5))
        verdicts = Verdicts(texts, places, np.empty(0), words, places, words, threshold_logit)

    result = spread_over_rows(collection, entries, verdicts, against is not None, old_ids)
    log_counts(result["apart_by"], is_reviewed=review is not None)
    if work and ignore:
        ignored.log_examples(entries.questions)
        credit_ignoring(result, work.scores.model)
    elif work:
        suggest_ignoring(result, work.scores.model)
    if report is not None:

        def explain(first: list[str], second: list[str]) -> pd.DataFrame:
            assert work  # an empty list has no near miss
            rows = (work.scores.rows_of(work.read(pa.array(one, TEXT))) for one in (first, second))
            return explained(work.scores, work.judge, *rows)

        write_groups_page(Path(report), result, explain, is_against=against is not None)
    has_index = isinstance(questions, pd.DataFrame | pd.Series)
    return result.set_axis(questions.index) if has_index else result


def _as_list(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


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


def _searchable(
    old: Index | Collection,
    ignored: Ignored,
    model: ModelChoice,
    retrieval: Method,
    retriever: str | None,
    cache: Cache,
) -> Contents:
    """Index the old list's questions, without what is ignored."""

    def compared(table: pa.Table) -> pa.Table:
        return pa.table({"question": ignored.removed_from(questions_of(table))})

    if isinstance(old, Collection):
        table = Collection(compared(old.table), old.source).indexable()
        return build_contents(
            table, choose_model(model, for_list=True), retrieval, retriever, cache
        )
    if model is not None and not old.contents.model.is_same_as(choose_model(model)):
        raise InputError("An index in --against brings its own model. Leave out --model.")
    if retrieval != "auto" or retriever:
        raise InputError(
            "An index in --against brings its own retrievers. Leave out --retrieval and "
            "--retriever."
        )
    if ignored.patterns:
        return with_collection(old.contents, compared(old.contents.collection), cache)
    return old.contents
