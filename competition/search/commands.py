"""The `predict`, `index`, `search` and `dedupe` verbs."""

import csv
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import pyarrow as pa
from rich import box
from rich.table import Table

from competition.errors import InputError
from competition.features.arrays import Array
from competition.models.evaluation.metrics import probability
from competition.reading.arguments import checked_texts
from competition.reading.layout import Reading
from competition.reading.pairs import PairTable, in_full_blocks, stream_pairs
from competition.reading.questions import read_keys, read_questions
from competition.reading.sources import Source
from competition.runtime.cache import Cache
from competition.runtime.files import as_spreadsheet_text, require_output_file, text_output
from competition.runtime.folders import sole_writer
from competition.runtime.services import local_workers
from competition.runtime.terminal import inform, progress, results
from competition.runtime.workers import Advance, ThisProcess
from competition.scoring.manifest import replaceable_files
from competition.scoring.model import Device, Explanation, Model
from competition.scoring.scores_file import write_scores
from competition.scoring.search_profile import Method
from competition.search import dense
from competition.search.collection import free_names, other_columns
from competition.search.dedupe import dedupe_table
from competition.search.index import QUERIES_AT_ONCE, Index, require_room

PUSHES_SHOWN = 5
PAIRS_WORTH_PROCESSES = 80_000


def predict_file(
    folder: Path, device: Device, pairs: Path, output: Path | None, reading: Reading
) -> None:
    if output:
        require_output_file(output, ".csv", pairs)
    model = Model.load(folder, device=device)
    # Reading is quick beside scoring, so find any bad row first. Until scored, blocks wait on disk.
    with tempfile.TemporaryFile() as waiting:
        sizes = []
        for block in in_full_blocks(stream_pairs(Source(pairs), reading)):
            pickle.dump(block, waiting)
            sizes.append(len(block))
        waiting.seek(0)
        count = sum(sizes)
        worth_processes = count >= PAIRS_WORTH_PROCESSES and model._device == "cpu"
        workers = local_workers(pa.cpu_count(), "cpu") if worth_processes else ThisProcess()
        blocks = enumerate(pickle.load(waiting) for _ in sizes)
        with (
            text_output(output) as file,
            progress("predict", count) as advance,
            closing(workers.map(_score_block, model, blocks, advance)) as finished,
        ):
            write_scores(file, _in_order(finished))
    if output:
        inform(f"Wrote {count:,} predictions to {output}.")


def _score_block(model: Model, numbered: tuple[int, PairTable], advance: Advance) -> Array:
    _, block = numbered
    logits = model._logits(block.question1, block.question2)
    advance(len(block))
    return probability(logits)


def _in_order(
    finished: Iterable[tuple[tuple[int, PairTable], Array]],
) -> Iterator[tuple[pa.Array, Array]]:
    early, wanted = {}, 0
    for (number, block), probabilities in finished:
        early[number] = block.ids, probabilities
        while wanted in early:
            yield early.pop(wanted)
            wanted += 1


def predict_pair(folder: Path, device: Device, pair: tuple[str, str], explain: bool) -> None:
    model = Model.load(folder, device=device)
    print(f"{model.predict([pair])[0]:.6f}")
    if explain:
        _print_explanation(model.explain(*pair))


def _print_explanation(explanation: Explanation) -> None:
    for title, sign in (("Pushed it up", 1), ("Pushed it down", -1)):
        table = Table(title, "value", "logit", "meaning", box=box.SIMPLE_HEAD)
        for one in [one for one in explanation.contributions if one.push * sign > 0][:PUSHES_SHOWN]:
            table.add_row(one.feature, f"{one.value:.3g}", f"{one.push:+.2f}", one.meaning)
        results.print(table)
    if explanation.alignment:
        table = Table("Word", "aligned with", "attention", box=box.SIMPLE_HEAD)
        for word, partner, weight in explanation.alignment:
            table.add_row(word, partner or "(nothing)", f"{weight:.2f}")
        results.print(table)


class RetrieverOptions(NamedTuple):
    """The options that choose how candidates are found."""

    method: Method
    name: str | None
    cache: Path

    def cache_for(self, questions: pa.Table) -> Cache:
        """A few questions are encoded too quickly to be worth a folder."""
        slow = len(questions) > 2 * dense.BLOCK_ROWS and self.method != "bm25"
        return Cache(self.cache if slow else None)


def index_file(
    questions: Path,
    model: Path,
    device: Device,
    output: Path,
    chosen: RetrieverOptions,
    reading: Reading,
    replace: bool,
) -> None:
    collection = read_questions(Source(questions), reading, keep_others=True)
    require_room(output, [collection], replace)  # before the work, not after
    loaded, cache = Model.load(model, device=device), chosen.cache_for(collection)
    index = Index._of(collection, loaded, chosen.method, chosen.name, cache)
    index.save(output, replace=replace)
    inform(f"Indexed {len(index):,} questions in {output}.")


def add_to_index(
    questions: Path, device: Device, folder: Path, chosen: RetrieverOptions, reading: Reading
) -> None:
    added = read_questions(Source(questions), reading, keep_others=True)
    with _editing(folder, device) as index:
        index._add(added, chosen.cache_for(added))


def remove_from_index(listed: Path, device: Device, folder: Path, reading: Reading) -> None:
    with _editing(folder, device) as index:
        index.remove(read_keys(Source(listed), reading, "id" if index._has_ids else "question"))


@contextmanager
def _editing(folder: Path, device: Device) -> Iterator[Index]:
    """Load, change and save an index, while other writers wait."""
    if not replaceable_files(folder, "index"):
        raise InputError(f"{folder}: no index here. Check --output, or build the index first.")
    with sole_writer(folder):
        index = Index.load(folder, device=device)
        yield index
        index.save(folder)
    inform(f"{folder} now holds {len(index):,} questions.")


def dedupe_file(
    questions: Path,
    model: Path,
    device: Device,
    output: Path | None,
    threshold: float,
    chosen: RetrieverOptions,
    reading: Reading,
) -> None:
    if output:
        require_output_file(output, ".csv", questions)
    table = read_questions(Source(questions), reading, keep_others=True)
    loaded, cache = Model.load(model, device=device), chosen.cache_for(table)
    rows = dedupe_table(table, loaded, threshold, chosen.method, chosen.name, cache)
    for name in rows.columns.difference(["id", "group", "keep"]):
        rows[name] = rows[name].map(as_spreadsheet_text)
    with text_output(output) as file:
        header = [*map(as_spreadsheet_text, rows.columns)]
        rows.astype({"keep": int}).to_csv(file, header=header, index=False, lineterminator="\n")
    inform(f"{len(rows):,} questions fall in {rows['keep'].sum():,} groups.")


def search(
    folder: Path,
    device: Device,
    asked: str | Path,
    output: Path | None,
    top: int,
    least: float,
    reading: Reading,
) -> None:
    if output:
        require_output_file(output, ".csv", asked if isinstance(asked, Path) else None)
    if isinstance(asked, Path):
        queries = read_questions(Source(asked), reading)
    else:
        queries = pa.table({"question": checked_texts([asked])})
    index = Index.load(folder, device=device)
    with text_output(output) as file:
        _write_matches(file, index, queries, top, least)
    if output:
        inform(f"Wrote the matches of {len(queries):,} queries to {output}.")


def _write_matches(file: IO[str], index: Index, queries: pa.Table, top: int, least: float) -> None:
    fields = ["query", "rank", "question", "probability"]
    fields += ["query_id"] * ("id" in queries.column_names) + ["question_id"] * index._has_ids
    others = free_names(
        other_columns(index._contents.collection), [*fields, "query_id", "question_id"], "question_"
    )
    others = [*map(as_spreadsheet_text, others)]
    writer = csv.DictWriter(file, fields + others, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    with progress("search", len(queries)) as advance:
        for block in queries.to_batches(QUERIES_AT_ONCE):
            found = index.search(block["question"].to_pylist(), top=top, min_probability=least)
            writer.writerows(
                {
                    "query": as_spreadsheet_text(query["question"]),
                    "rank": rank,
                    "question": as_spreadsheet_text(match.question),
                    "probability": f"{match.probability:.6f}",
                    "query_id": query.get("id"),
                    "question_id": match.id,
                    **dict(
                        zip(others, map(as_spreadsheet_text, match.fields.values()), strict=True)
                    ),
                }
                for query, matches in zip(block.to_pylist(), found, strict=True)
                for rank, match in enumerate(matches, 1)
            )
            advance(len(block))
