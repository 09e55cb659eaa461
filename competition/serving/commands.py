"""The `predict`, `index` and `search` verbs."""

import csv
import pickle
import tempfile
from pathlib import Path
from typing import IO

import pyarrow as pa
from rich import box
from rich.table import Table

from competition.features.arrays import Array
from competition.models.metrics import probability
from competition.reading.arguments import checked_texts
from competition.reading.layout import Reading
from competition.reading.pairs import PairTable, stream_pairs
from competition.reading.questions import read_questions
from competition.reading.sources import Source
from competition.runtime.files import as_spreadsheet_text, require_output_file, text_output
from competition.runtime.terminal import progress, results, say
from competition.serving.index import QUERIES_AT_ONCE, Index
from competition.serving.model import Device, Explanation, Model
from competition.serving.scores_file import write_scores

PUSHES_SHOWN = 5


def predict_file(
    folder: Path, device: Device, pairs: Path, output: Path | None, reading: Reading
) -> None:
    if output:
        require_output_file(output, ".csv", pairs)
    model = Model.load(folder, device=device)
    # Reading is quick beside scoring, so find any bad row first. Until scored, blocks wait on disk.
    with tempfile.TemporaryFile() as waiting:
        sizes = []
        for block in stream_pairs(Source(pairs), reading):
            pickle.dump(block, waiting)
            sizes.append(len(block))
        waiting.seek(0)
        count = sum(sizes)
        with text_output(output) as file, progress("predict", count) as advance:

            def scored(block: PairTable) -> tuple[pa.Array, Array]:
                logits = model._logits(block.question1, block.question2)
                advance(len(block))
                return block.ids, probability(logits)

            write_scores(file, (scored(pickle.load(waiting)) for _ in sizes))
    if output:
        say(f"Wrote {count:,} predictions to {output}.")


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


def index_file(
    questions: Path, model: Path, device: Device, output: Path, reading: Reading
) -> None:
    collection = read_questions(Source(questions), reading)
    index = Index.build(collection, model=Model.load(model, device=device), output=output)
    say(f"Indexed {len(index):,} questions in {output}.")


def search(
    folder: Path, device: Device, asked: str | Path, output: Path | None, top: int, reading: Reading
) -> None:
    if output:
        require_output_file(output, ".csv", asked if isinstance(asked, Path) else None)
    if isinstance(asked, Path):
        queries = read_questions(Source(asked), reading)
    else:
        queries = pa.table({"question": checked_texts([asked])})
    index = Index.load(folder, device=device)
    with text_output(output) as file:
        _write_matches(file, index, queries, top)
    if output:
        say(f"Wrote the matches of {len(queries):,} queries to {output}.")


def _write_matches(file: IO[str], index: Index, queries: pa.Table, top: int) -> None:
    fields = ["query", "rank", "question", "probability"]
    fields += ["query_id"] * ("id" in queries.column_names) + ["question_id"] * bool(index._ids)
    writer = csv.DictWriter(file, fields, extrasaction="ignore", lineterminator="\n")
    rows = []
    with progress("search", len(queries)) as advance:
        for block in queries.to_batches(QUERIES_AT_ONCE):
            found = index.search(block["question"].to_pylist(), top=top)
            rows += [
                {
                    "query": as_spreadsheet_text(query["question"]),
                    "rank": rank,
                    "question": as_spreadsheet_text(match.question),
                    "probability": f"{match.probability:.6f}",
                    "query_id": query.get("id"),
                    "question_id": match.id,
                }
                for query, matches in zip(block.to_pylist(), found, strict=True)
                for rank, match in enumerate(matches, 1)
            ]
            advance(len(block))
    writer.writeheader()
    writer.writerows(rows)
