"""`dedupe`: sorts a list of questions into groups that mean the same."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit, logit

from competition.errors import InputError
from competition.features.arrays import Array, hash_strings
from competition.features.tokens import flags
from competition.models.evaluation.metrics import probability
from competition.reading.layout import ColumnNames, Reading, parse_columns
from competition.reading.questions import read_questions
from competition.reading.sources import Source
from competition.runtime.cache import Cache
from competition.runtime.files import require_output_file
from competition.runtime.log import warn
from competition.scoring.choice import ModelChoice, choose_model
from competition.scoring.search_profile import Method
from competition.search.against import old_matches
from competition.search.collection import Collection, as_collection
from competition.search.groups_page import write_groups_page
from competition.search.index import Index
from competition.search.one_list import ONLY_COPIES, OneList, Verdicts, default_cut
from competition.search.review import no_review, read_review

ADDED_COLUMNS = ("group", "keep", "match", "probability", "group_size", "merged_by", "match_id")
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
) -> pd.DataFrame:
    """Return every row in order, with its `group` and whether it is the one to `keep` from that.

    Any other row has the kept question as its `match`, and the `probability` of that pair. The
    answers in the CSV file `review` are followed, and it gets new pairs to answer. With `against`,
    a row goes only if that other list or index has it already.
    """
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, and {threshold} does not.")
    if against is not None and review is not None:
        raise InputError("Use --review or --against, not both. Answers concern one list.")
    if report is not None:
        require_output_file(Path(report), ".html")
    collection = as_collection(questions, ids, columns, keep_renamed=True)
    texts = collection.table["question"].combine_chunks()
    # Ordered by their hashes, so that the order of the rows changes nothing.
    distinct = texts.filter(pc.not_equal(texts, "")).unique()
    distinct = distinct.take(np.argsort(hash_strings(distinct)))
    cut = None if threshold is None else float(logit(threshold))

    match_ids = None
    if not len(distinct):
        verdicts = Verdicts(np.empty(0, int), distinct, np.empty(0), np.empty(0, str), cut or 0)
    elif against is not None:
        options = {"retrieval": retrieval, "retriever": retriever, "cache": cache}
        old, old_ids = _old_list(against, model, columns, encoding, options)
        verdicts = _against(distinct, old, cut, Cache(cache))
        if old_ids is not None:
            match_ids = np.append(old_ids.to_numpy(False), [""] * len(distinct))[verdicts.groups]
    else:
        path = None if review is None else Path(review)
        answered = read_review(path, encoding) if path else no_review()
        model = choose_model(model, for_list=True)
        counts = np.bincount(pc.index_in(texts, distinct).drop_null())
        work = OneList(distinct, counts, model, retrieval, retriever, Cache(cache))
        verdicts = work.verdicts(answered, cut, path)
        if path:
            work.ask(path, encoding)

    result = _rows(collection, distinct, verdicts, match_ids, keeps_matches=against is None)
    if report is not None:
        write_groups_page(Path(report), result, is_against=against is not None)
    has_index = isinstance(questions, pd.DataFrame | pd.Series)
    return result.set_axis(questions.index) if has_index else result


def _rows(
    collection: Collection,
    distinct: pa.Array,
    verdicts: Verdicts,
    match_ids: Array | None,
    keeps_matches: bool,
) -> pd.DataFrame:
    """Spread the verdicts over the user's rows. An empty question is a group of its own."""
    texts = collection.table["question"].combine_chunks()
    places = pc.index_in(texts, distinct)
    matches, is_empty = verdicts.matches.take(places), flags(places.is_null())
    places = places.fill_null(len(distinct)).to_numpy()
    keep = flags(matches.is_null())
    groups = np.where(keep, -1 - np.arange(len(texts)), np.append(verdicts.groups, 0)[places])
    if keeps_matches:  # the first row that holds a kept question stays
        is_first = ~pd.Series(places).duplicated().to_numpy()
        keep = is_empty | (flags(pc.equal(texts, matches).fill_null(False)) & is_first)
    groups = pd.factorize(groups)[0]
    result = collection.rows(ADDED_COLUMNS[: None if match_ids is not None else -1]).assign(
        group=groups,
        keep=keep,
        match=pc.if_else(keep, "", matches).to_pylist(),
        probability=np.where(keep, np.nan, probability(np.append(verdicts.logits, 0)[places])),
        group_size=np.bincount(groups)[groups],
        merged_by=np.where(keep, "", np.append(verdicts.merged_by, "")[places]),
    )
    if match_ids is not None:
        result["match_id"] = np.append(match_ids, "")[places]
    result.attrs["threshold"] = float(expit(verdicts.cut))
    return result


def _old_list(
    against: Any, model: ModelChoice, columns: ColumnNames, encoding: str, options: dict[str, Any]
) -> tuple[Index, pa.Array | None]:
    """Return the list to check against as an index, and its rows' ids if it has any."""
    if isinstance(against, str | PathLike):
        path = Path(against)
        if path.is_dir():
            against = Index.load(path)
        else:
            reading = Reading(encoding, parse_columns(columns))
            against = Collection(read_questions(Source(path), reading), path)
    if isinstance(against, Index):
        if model is not None and not against.contents.model.is_same_as(choose_model(model)):
            raise InputError("An index in --against brings its own model. Leave out --model.")
        table, index = against.contents.collection, against
    else:
        old = as_collection(against, None, columns)
        table = old.table.filter(pc.not_equal(old.table["question"], ""))
        # Ids stay out of the index, which would refuse one that stands for two rows.
        questions = Collection(table.select(["question"]), old.source)
        index = Index.build(questions, model=model, **options)
    return index, table["id"].combine_chunks() if "id" in table.column_names else None


def _against(distinct: pa.Array, old: Index, cut: float | None, cache: Cache) -> Verdicts:
    model, own = old.contents.model, len(old) + np.arange(len(distinct))
    cut = default_cut(model) if cut is None else cut
    if cut == ONLY_COPIES:
        warn("In this language, only copies match unless you choose a --threshold.")
    rows, logits, is_copy = old_matches(
        model.preparation.cleaned(distinct), old.contents, cut, cache
    )
    matches = old.contents.collection["question"].take(pa.array(rows, mask=rows < 0))
    merged_by = np.where(is_copy, "copy", "model")
    return Verdicts(np.where(rows < 0, own, rows), matches.combine_chunks(), logits, merged_by, cut)
