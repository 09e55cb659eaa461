"""The content of `metrics.json`."""

import os
import platform
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from typing import Any

import numpy as np

from competition.columns.base_models import CrossEncoder
from competition.columns.descriptions import describe
from competition.columns.encoder import EncoderFeatures
from competition.experiments.outcome import Outcome
from competition.options import Options
from competition.reading.extra import in_twos
from competition.reading.layout import parse_columns
from competition.reading.vector_sources import TRAIN
from competition.runtime.code_digests import version_digest
from competition.runtime.compute import Compute
from competition.runtime.digests import digest
from competition.serving.origin import training_digest

LIBRARIES = """
    numpy numba pyarrow rapidfuzz pystemmer scikit-learn torch transformers lightgbm xgboost
""".split()


def run_metrics(outcome: Outcome, compute: Compute) -> dict[str, Any]:
    train = outcome.inputs.train
    test = outcome.inputs.test
    extra = outcome.inputs.extra
    recipe = outcome.inputs.recipe
    dataset = outcome.text.inputs.dataset
    versions = {"python": platform.python_version(), "code": version_digest()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # some have builds under other names
            versions[library] = metadata.version(library)
    encoder = next(
        (one.network for one in recipe.sources if isinstance(one, EncoderFeatures)), None
    )
    backbones = {
        one.name: one.backbone.weights
        for one in recipe.sources
        if isinstance(one, CrossEncoder) and one.backbone
    }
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
                    for one in result.families.to_dict("records")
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
        "likely_leaks": outcome.submission.likely_leaks if outcome.submission else [],
        "parted_copies": outcome.inputs.parted_copies,
        "data_options": _data_options(outcome.inputs.options, has_vectors=bool(recipe.vectors)),
        "changed_settings": recipe.changed_settings,
        "stages": {name: cost._asdict() for name, cost in compute.stopwatch.stages.items()},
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
        "inputs": {
            "train": {
                "rows": len(train),
                "digest": training_digest(train),
            },
            "test": test
            and {"rows": len(test), "digest": digest(test.ids, test.question1, test.question2)},
            "lexicon": {"digest": digest(dataset.lexicon.arrays)},
            "pretrained": digest(encoder and (encoder.name, encoder.weights), backbones),
            "extra": {"columns": list(extra.train), "digest": digest([extra.train, extra.test])},
        },
    }


def _data_options(options: Options, has_vectors: bool) -> dict[str, Any] | None:
    """Return what it takes to read the same data again, or None if that was held in memory."""

    if not has_vectors:  # a download that failed this time must not change the run next time
        options = replace(options, vectors=TRAIN)

    def absolute(given: Any) -> Any:
        is_path = given not in (None, TRAIN) and os.path.exists(given)
        return os.path.abspath(given) if is_path else given

    extra = [table for tables in in_twos(options.extra) for table in tables]
    files = [options.train, options.test, *extra]
    if not all(isinstance(file, str | os.PathLike | None) for file in files):
        return None
    paths = ("data", "train", "test", "vectors", "cache")
    plain = ("no_header", "encoding", "rows")
    return (
        {name: absolute(getattr(options, name)) for name in paths}
        | {name: getattr(options, name) for name in plain}
        | {"columns": parse_columns(options.columns)}
        | {"extra": [absolute(file) for file in extra] or None}
    )
