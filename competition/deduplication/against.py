"""Checks a batch of new questions against a list that is already there."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from competition.cleaning.sentences import copy_keys
from competition.deduplication.answers import Groups, answered_groups
from competition.deduplication.asking import ask
from competition.deduplication.entries import Entries
from competition.deduplication.ignoring import Ignored
from competition.deduplication.judge import Judge
from competition.deduplication.linkage import NEIGHBOURS
from competition.deduplication.links import QUERIES_AT_ONCE, ScoredLinks, judged_pairs
from competition.deduplication.matching import Reader, match_answers
from competition.deduplication.near_misses import causes, nearest_misses
from competition.deduplication.pair_scores import PairScores
from competition.deduplication.review import Review
from competition.deduplication.verdicts import Verdicts
from competition.features.arrays import Array, combine_hashes
from competition.runtime.cache import Cache
from competition.search.candidates import Candidates
from competition.search.contents import Contents
from competition.search.dense import encode

SHORTLIST = 3  # the model's slow sources read this many of each new question's candidates


class Against:
    """Its *rows* are the new list's entries, and then the old list's rows."""

    def __init__(
        self,
        new: Entries,
        old: Contents,  # of the old questions without what is ignored
        old_questions: pa.Array,
        old_partitions: Array,
        old_ids: pa.Array | None,
        threshold: float | None,
        ignored: Ignored,
        review: Review,
        cache: Cache,
    ) -> None:
        self.old = old
        self.review = review
        self.count = len(new.questions)
        self.old_questions = old_questions
        self.read: Reader = lambda texts: old.model.preparation.cleaned(ignored.removed_from(texts))
        questions = pa.concat_arrays([new.questions, self.old_questions])
        partitions = np.append(new.partitions, old_partitions)
        # Answers are about these, in which a question that both lists have stands once.
        self.both = Entries.of(questions, partitions, _all_ids(new, old_ids, len(old.collection)))
        self.scores = self._pair_scores(questions, partitions, cache)

        self.answers = match_answers(self.both, review.read(), self.read, review.path).given
        listed = self.answers.within(len(self.both.questions))
        weights = old.model.search_profile.grouping(old.retriever)
        self.judge = self.untaught = Judge.of(old.model, weights, threshold)
        if threshold is None:
            rows = self.both.first_rows
            answered = judged_pairs(self.scores, rows[listed.first], rows[listed.second])
            self.judge = self.judge.taught_by(answered, listed.labels)
        self.judge.announce(len(listed.labels))

    def verdicts(self) -> Verdicts:
        count = self.count
        scores = self.scores
        groups = answered_groups(self.answers, self.review.path)
        matches = np.full(count, -1)
        merged_by = np.full(count, "", object)

        def are_apart(first: Array, second: Array) -> Array:
            return groups.are_apart(self.both.of_row[first], self.both.of_row[second])

        def match(pairs: Array, reason: Array | str) -> None:
            """Give each new row that has no match yet the first of these that no 0 forbids."""
            first, second = pairs
            allowed = np.flatnonzero((matches[first] < 0) & ~are_apart(first, second))
            best = allowed[np.unique(first[allowed], return_index=True)[1]]
            matches[first[best]] = second[best]
            merged_by[first[best]] = np.broadcast_to(reason, len(first))[best]

        copies = self._alike(combine_hashes(copy_keys(scores.texts), scores.partitions))
        match(copies, "copy")
        match(self._alike(self._answered_sets(groups)), "answer")
        neighbours, links = self._candidates(np.flatnonzero(matches < 0))
        links = links.take(np.argsort(-self.judge.scores(links), kind="stable"))
        passing = links.take(self.judge.merges(links))
        match(
            np.array([passing.first, passing.second]),
            np.where(self.untaught.merges(passing), "model", "learned"),
        )

        matched = np.flatnonzero(matches >= 0)
        logits = np.full(count, np.nan)
        logits[matched] = scores.shown(matched, matches[matched])
        first, second = np.hstack([neighbours, copies])
        first, second = first[matches[first] < 0], second[matches[first] < 0]
        best = nearest_misses(scores, first, second, owners=first)
        first, second = first[best], second[best]
        similar = np.full(count, -1)
        apart_by = np.full(count, "", object)
        similar[first] = second - count
        apart_by[first] = causes(scores, first, second, are_apart(first, second))

        # To be asked about: the nearest misses, and the least likely matches.
        misses = np.column_stack([first, second])[np.argsort(-scores.closeness(first, second))]
        self._joins = misses[apart_by[misses[:, 0]] != "same"]
        doubtful = np.flatnonzero(np.isin(merged_by, ["model", "learned"]))
        self._splits = np.column_stack([doubtful, matches[doubtful]])[np.argsort(logits[doubtful])]
        old_rows = np.where(matches < 0, -1, matches - count)
        return Verdicts(
            self.old_questions,
            old_rows,
            logits,
            merged_by,
            similar,
            apart_by,
            self.judge.threshold_logit,
        )

    def ask(self) -> None:
        joins, splits = self.both.of_row[self._joins], self.both.of_row[self._splits]
        ask(self.review, self.both, self.read, joins, splits)

    def _pair_scores(self, questions: pa.Array, partitions: Array, cache: Cache) -> PairScores:
        model = self.old.model
        dense = self.old.retrievers.dense
        texts = self.read(questions)
        retrieved = self.old.boilerplate.strip(texts)
        if dense:
            vectors = encode(dense.network, retrieved[: self.count], dense.device, cache)
            dense = dense.with_vectors(np.vstack([vectors, dense.vectors]))
        return PairScores(model, texts, retrieved, dense, cache, partitions)

    def _alike(self, keys: Array) -> Array:
        """Return the pairs of a new and an old row that have one key, as [2, pair]."""
        rows = pd.DataFrame({"key": keys, "entry": self.both.of_row, "row": np.arange(len(keys))})
        new = rows[: self.count]
        old = rows[self.count :].drop_duplicates("entry")
        # No 0 can stand before a row that no answer names, so one such row is enough for each key.
        is_named = old["entry"].isin(np.append(self.answers.first, self.answers.second))
        old = old[is_named | ~old.assign(is_named=is_named).duplicated(["key", "is_named"])]
        return new.merge(old, on="key")[["row_x", "row_y"]].to_numpy().T

    def _answered_sets(self, groups: Groups) -> Array:
        """Give the rows that answers of 1 have joined one number."""
        roots = np.arange(len(self.both.questions))
        named = np.unique(np.append(self.answers.first, self.answers.second))
        named = named[named < len(roots)]
        roots[named] = [groups.root(entry) for entry in named.tolist()]
        return roots[self.both.of_row]

    def _candidates(self, asked: Array) -> tuple[Array, ScoredLinks]:
        """Return these new rows' neighbours as [2, pair], and the best of those as links."""
        old = self.old
        scores = self.scores
        neighbours, shortlisted = [np.empty((2, 0), int)], [np.empty((2, 0), int)]
        for rows, found, is_inside in self._searches(asked):
            ends = np.array(np.broadcast_arrays(rows[:, None], self.count + found.rows))
            neighbours.append(ends[:, found.supported])
            if not is_inside:
                continue
            is_read = found.supported
            if old.model.sources.are_slow:
                logits = np.zeros(is_read.shape)
                is_apart = np.zeros_like(is_read)
                logits[is_read], is_apart[is_read] = scores.rough(*ends[:, is_read])
                signals = found.signals | {"logit": logits}
                found = found._replace(supported=is_read & ~is_apart, signals=signals)
                is_read = found.supported & (found.ranked(old.weights).argsort(axis=1) < SHORTLIST)
            shortlisted.append(ends[:, is_read])

        links = judged_pairs(scores, *np.hstack(shortlisted))
        differ = scores.details_differ(links.first, links.second)
        links = links._replace(is_apart=links.is_apart | differ)
        return np.hstack(neighbours), links

    def _searches(self, asked: Array) -> Iterator[tuple[Array, Candidates, bool]]:
        """Yield some new rows, their candidates, and whether those share their `--same` values.

        Copies in other partitions could crowd out a match, so each partition is searched alone.
        The search of the whole list then only finds near misses.
        """
        scores = self.scores
        whole = self.old.retrievers
        old_partitions = scores.partitions[self.count :]
        is_partitioned = bool(scores.partitions.any())
        searches = [(asked, np.arange(len(old_partitions)), whole, not is_partitioned)]
        old_rows_of = pd.Series(old_partitions).groupby(old_partitions).indices
        for partition, rows in pd.Series(asked).groupby(scores.partitions[asked]):
            if is_partitioned and partition in old_rows_of:
                old_rows = np.asarray(old_rows_of[partition])
                inside = whole.of_rows(old_rows, scores.retrieved.take(self.count + old_rows))
                searches.append((rows.to_numpy(), old_rows, inside, True))

        for new_rows, old_rows, retrievers, is_inside in searches:
            for start in range(0, len(new_rows), QUERIES_AT_ONCE):
                block = new_rows[start : start + QUERIES_AT_ONCE]
                vectors = scores.dense.vectors[block] if scores.dense else None
                found = retrievers.find(scores.retrieved.take(block), NEIGHBOURS, vectors)
                yield block, found._replace(rows=old_rows[found.rows]), is_inside


def _all_ids(new: Entries, old_ids: pa.Array | None, old_count: int) -> pa.Array | None:
    """Return an id for each new entry and old row, which is empty if its list has none."""
    if new.row_ids is None and old_ids is None:
        return None
    blank = pa.scalar("", new.questions.type)
    count = len(new.questions)
    return pa.concat_arrays(
        [
            pa.repeat(blank, count) if new.row_ids is None else new.row_ids.take(new.first_rows),
            pa.repeat(blank, old_count) if old_ids is None else old_ids,
        ]
    )
