"""The commands for a list of questions: `dedupe`, `index` and `search`."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from competition.cli.options import (
    CacheFolder,
    CsvOutput,
    Device,
    Encoding,
    ModelFolder,
    NoHeader,
    QuestionColumns,
    Questions,
    RetrievalMethod,
    Retriever,
    Threads,
    model_named,
    prepared,
)
from competition.cli.startup import trimmed_imports
from competition.errors import InputError
from competition.options import DEFAULT_CACHE, Options
from competition.runtime.log import inform

# Fewer are encoded, or deduplicated, too quickly to be worth a folder.
QUESTIONS_WORTH_A_CACHE, DEDUPED_WORTH_A_CACHE = 4000, 50


def dedupe(
    questions: Questions,
    model: ModelFolder = None,
    output: CsvOutput = None,
    threshold: Annotated[
        float | None,
        Option(help="Raise it for smaller, stricter groups.", show_default="0.5, and your answers"),
    ] = None,
    review: Annotated[
        Path | None, Option(help="A .csv file of your answers, which gets new pairs to answer.")
    ] = None,
    against: Annotated[
        Path | None, Option(help="Drop only the rows that this other list or index has.")
    ] = None,
    same: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Merge only rows that agree in it.")
    ] = None,
    ignore: Annotated[
        list[str] | None,
        Option(metavar="REGEX", help="Remove its matches before comparing. Repeatable."),
    ] = None,
    report: Annotated[Path | None, Option(help="An .html page of the groups to write.")] = None,
    retrieval: RetrievalMethod = "auto",
    retriever: Retriever = None,
    cache: CacheFolder = DEFAULT_CACHE,
    columns: QuestionColumns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Sort questions into groups of duplicates, and mark one to keep from each."""
    with trimmed_imports():
        from competition.deduplication.dedupe import dedupe as dedupe_list
        from competition.deduplication.groups_file import write_groups
        from competition.reading.input_files import InputFile
        from competition.reading.questions import read_questions
        from competition.runtime.files import require_output_file, text_output
        from competition.search.collection import Collection
        from competition.search.index import Index
        from competition.serving.choice import choose_model

    if output:
        require_output_file(output, ".csv", questions, review, against)
    if review:
        require_output_file(review, ".csv", questions, against)
    model = model_named(model)
    with prepared(threads, encoding, columns, no_header) as reading:
        table = read_questions(InputFile(questions), reading, keep_others=True, keep_renamed=True)
        old: Any = against
        if against and against.is_dir():
            old = Index.load(against, device=device)
        elif against:
            old = Collection(
                read_questions(InputFile(against), reading, keep_others=True, keep_renamed=True),
                against,
            )
        is_long = against or len(table) > DEDUPED_WORTH_A_CACHE
        can_cache = cache != DEFAULT_CACHE or os.access(".", os.W_OK)
        rows = dedupe_list(
            Collection(table, questions),
            model=model if isinstance(old, Index) else choose_model(model, device, for_list=True),
            threshold=threshold,
            review=review,
            encoding=encoding,
            against=old,
            report=report,
            same=same,
            ignore=ignore,
            columns=columns,
            retrieval=retrieval,
            retriever=retriever,
            cache=cache if is_long and can_cache else None,
        )
    with text_output(output) as file:
        write_groups(file, rows)
    kept = rows["keep"].sum()
    found = (
        f"include {len(rows) - kept:,} that {against} has"
        if against
        else f"fall in {kept:,} groups"
    )
    inform(f"{len(rows):,} questions {found}.")


def index(
    questions: Questions,
    output: Annotated[Path, Option(help="The folder to write.")],
    model: ModelFolder = None,
    add: Annotated[bool, Option("--add", help="Extend the index in --output.")] = False,
    remove: Annotated[
        bool, Option("--remove", help="Take the file's ids out of the index in --output.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Discard the questions already stored in --output.")
    ] = False,
    retrieval: RetrievalMethod = "auto",
    retriever: Retriever = None,
    cache: CacheFolder = DEFAULT_CACHE,
    columns: QuestionColumns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Index a collection of questions for `search`."""
    if add + remove + replace > 1:
        raise InputError("Use only one of --add, --remove and --replace.")
    if (add or remove) and (retriever or retrieval != "auto"):
        raise InputError(
            "--add and --remove keep the index's own retrievers. Leave out the others."
        )
    with trimmed_imports():
        from competition.reading.input_files import InputFile
        from competition.reading.questions import read_keys, read_questions
        from competition.search.collection import Collection, other_columns
        from competition.search.index import Index
        from competition.serving.choice import choose_model

    model = model_named(model)
    with prepared(threads, encoding, columns, no_header) as reading:
        if remove:
            with Index.editing(output, device=device) as stored:
                role = "id" if stored.has_ids else "question"
                stored.remove(read_keys(InputFile(questions), reading, role))
        else:
            table = read_questions(InputFile(questions), reading, keep_others=True)
            cache_folder = cache if len(table) > QUESTIONS_WORTH_A_CACHE else None
            if add:
                with Index.editing(output, device=device) as stored:
                    if model and not stored.contents.model.is_same_as(choose_model(model, device)):
                        raise InputError(
                            f"--add keeps the index's own model, which is not {model}. Leave out "
                            "--model, or build the index again from all its questions."
                        )
                    stored.add(Collection(table, questions), cache=cache_folder)
            else:
                stored = Index.build(
                    Collection(table, questions),
                    model=choose_model(model, device, for_list=True),
                    output=output,
                    retrieval=retrieval,
                    retriever=retriever,
                    cache=cache_folder,
                    replace=replace,
                )
    names = ["question", "id"] if stored.has_ids else ["question"]
    names += other_columns(stored.contents.collection)
    inform(
        f"{output} now holds {len(stored):,} questions. It stores these columns, and search "
        f"returns them: {', '.join(names)}."
    )


def search(
    index: Annotated[Path, Option(help="The folder that `index` wrote.")],
    question: Annotated[str | None, Argument(help="One question.")] = None,
    queries: Annotated[Path | None, Option(help="A file of questions, as for `index`.")] = None,
    output: CsvOutput = None,
    top: Annotated[int, Option(min=1, max=1000, help="Results for each query.")] = 10,
    min_probability: Annotated[float, Option(min=0, max=1, help="Leave out less likely rows.")] = 0,
    skip_self: Annotated[
        bool, Option("--skip-self", help="Leave out the row with the query's id, or else its text.")
    ] = False,
    rerank: Annotated[bool, Option(help="Score the matches with the model.")] = True,
    columns: QuestionColumns = None,
    no_header: NoHeader = False,
    encoding: Encoding = Options.encoding,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Find a question's duplicates in an indexed collection."""
    if (question is None) == (queries is None):
        raise InputError("Use either: search QUESTION, or: search --queries FILE.")
    with trimmed_imports():
        from competition.reading.input_files import InputFile
        from competition.reading.layout import Layout
        from competition.reading.questions import question_table, read_questions
        from competition.runtime.files import require_output_file, text_output
        from competition.search.index import Index
        from competition.search.matches_file import write_matches

    if output:
        require_output_file(output, ".csv", queries)
    with prepared(threads, encoding, columns, no_header) as reading:
        asked = (
            read_questions(InputFile(queries), reading)
            if queries
            else question_table([question], Layout(("question",)))
        )
        stored = Index.load(index, device=device)
        kind = "starter model" if stored.contents.model.origin.data == "starter" else "model"
        inform(f"Using the {kind} stored in {index}.")
        with text_output(output) as file:
            write_matches(
                file,
                stored,
                asked,
                top=top,
                min_probability=min_probability,
                skip_self=skip_self,
                rerank=rerank,
            )
    if output:
        inform(f"Wrote the matches of {len(asked):,} queries to {output}.")
