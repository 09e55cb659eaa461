"""The content of `metrics.json`."""

import os
import platform
from contextlib import suppress
from importlib import metadata
from typing import Any

import numpy as np

from competition.columns.descriptions import describe
from competition.columns.encoder import EncoderFeatures
from competition.options import Options
from competition.outputs.outcome import Outcome
from competition.reading.extra import in_twos
from competition.reading.layout import parse_columns
from competition.reading.train_only import listed_tables
from competition.reading.vector_sources import TRAIN, is_path
from competition.runtime.code_digests import version_digest
from competition.runtime.compute import Compute
from competition.runtime.digests import digest
from competition.runtime.scratch import is_scratch

LIBRARIES = """
    numpy numba pyarrow rapidfuzz pystemmer scikit-learn torch transformers lightgbm xgboost
""".split()


def run_metrics(outcome: Outcome, compute: Compute) -> dict[str, Any]:
    train = outcome.inputs.train
    leaks = outcome.leaks
    recipe = outcome.inputs.recipe
    dataset = outcome.text.first_level.dataset
    versions = {"python": platform.python_version(), "code": version_digest()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # some have builds under other names
            versions[library] = metadata.version(library)
    encoder = next(
        (one.network for one in recipe.sources if isinstance(one, EncoderFeatures)), None
    )
    search = outcome.search_profile
    correction = outcome.submission and outcome.submission.correction
    return {
        "sample": outcome.inputs.is_sample,
        "models": outcome.scores,
        "baselines": outcome.judgement.baselines,
        "verdict": outcome.judgement.verdict,
        "contradictions": outcome.contradictions["reason"].value_counts().to_dict(),
        "stacks": {
            name: {
                "weights": result.stack.weights,
                "booster_log_losses": result.booster_losses,
                "families": [
                    one | {"meaning": describe(one["family"])}
                    for one in result.importance.families.to_dict("records")
                ],
                "meanings": {one.name: one.meaning for one in result.data.features},
            }
            for name, result in outcome.stacks.items()
        },
        "prior": correction
        and {
            "training_rate": float(train.labels.mean()),
            "test_rate": correction.test_rate,
            "mean_shift": float(np.mean(correction.shifts)),
            "reason": correction.reason,
        },
        "shifts": outcome.submission.drift if outcome.submission else {},
        "likely_leaks": leaks.in_sample,
        "parted_copies": leaks.split_copies,
        "pseudo_labelled": leaks.pseudo_labelled,
        "scored_test_pairs": len(outcome.scored_test_rows),
        "added_test_pairs": outcome.inputs.added_test_pairs,
        "submission_header": outcome.inputs.submission_header,
        "data_options": _data_options(outcome.inputs.options, has_vectors=bool(recipe.vectors)),
        "changed_settings": recipe.changed_settings,
        "stages": {
            name: cost._asdict() | {"pools": [pool._asdict() for pool in cost.pools]}
            for name, cost in compute.stopwatch.stages.items()
        },
        "preset": recipe.preset,
        "seed": recipe.seed,
        "device": compute.device,
        "threads": compute.threads,
        "vectors": dataset.vectors_origin,
        "encoder": encoder and encoder.name,
        "retriever": search.retriever and search.retriever.name,
        "search_weights": search.learned,
        "fold_grouping": "column" if recipe.facts.own_folds else recipe.settings.fold_grouping,
        "facts": vars(recipe.facts),
        "rules": recipe.applied_rules,
        "settings": recipe.settings.model_dump(),
        "versions": versions,
        "inputs": outcome.inputs.digests | {"lexicon": {"digest": digest(dataset.lexicon.arrays)}},
    }


def _data_options(options: Options, has_vectors: bool) -> dict[str, Any] | None:
    """Return what it takes to repeat the run, or None if its data was held in memory."""
    extra = [table for tables in in_twos(options.extra) for table in tables]
    train_only = listed_tables(options.train_only)
    files = [options.train, options.test, *extra, *train_only]
    if not all(isinstance(file, str | os.PathLike | None) for file in files):
        return None

    # A download that failed this time must not change the run next time.
    vectors = options.vectors if has_vectors else TRAIN
    paths = {name: getattr(options, name) for name in ("data", "train", "test", "out")}
    paths["cache"] = None if is_scratch(options.cache) else options.cache
    plain = ("no_header", "encoding", "rows", "test_prior", "device", "threads", "trust_extra")
    return (
        {name: path and os.path.abspath(path) for name, path in paths.items()}
        | {name: getattr(options, name) for name in plain}
        | {
            "vectors": os.path.abspath(vectors) if vectors and is_path(vectors) else vectors,
            "columns": parse_columns(options.columns),
            "extra": [os.path.abspath(file) for file in extra] or None,
            "train_only": [os.path.abspath(file) for file in train_only] or None,
        }
    )
