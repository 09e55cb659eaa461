"""The content of `metrics.json`."""

import os
import platform
from contextlib import suppress
from importlib import metadata
from typing import Any

import numpy as np

from competition.options import Options
from competition.reading.layout import parse_columns
from competition.reading.vector_sources import TRAIN
from competition.runs.outcome import Outcome
from competition.runtime.code_digests import version_digest
from competition.runtime.compute import Compute
from competition.runtime.digests import digest
from competition.scoring.origin import training_digest

LIBRARIES = """
    numpy numba pyarrow rapidfuzz pystemmer scikit-learn torch transformers lightgbm xgboost
""".split()


def run_metrics(outcome: Outcome, compute: Compute) -> dict[str, Any]:
    train, test, extra = outcome.inputs.train, outcome.inputs.test, outcome.inputs.extra
    recipe, dataset = outcome.inputs.recipe, outcome.text.inputs.dataset
    versions = {"python": platform.python_version(), "code": version_digest()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # some have builds under other names
            versions[library] = metadata.version(library)
    encoder = recipe.plan.encoder
    backbones = {name: network.weights for name, network in recipe.plan.backbones.items()}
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
                "families": result.families.to_dict("records"),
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
        "shifts": outcome.submission.shifts if outcome.submission else {},
        "likely_leaks": outcome.submission.likely_leaks if outcome.submission else [],
        "data_options": _data_options(outcome.inputs.options),
        "stages": {name: cost._asdict() for name, cost in compute.stopwatch.stages.items()},
        "preset": recipe.preset,
        "seed": recipe.seed,
        "device": compute.device,
        "threads": compute.threads,
        "vectors": dataset.vectors_origin,
        "encoder": encoder and encoder.name,
        "retriever": search.retriever and search.retriever.name,
        "search_weights": search.learned,
        "fold_grouping": recipe.fold_grouping,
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


def _data_options(options: Options) -> dict[str, Any] | None:
    """Return what it takes to read the same data again, or None if that was held in memory."""

    def absolute(given: Any) -> Any:
        is_path = given not in (None, TRAIN) and os.path.exists(given)
        return os.path.abspath(given) if is_path else given

    files = [options.train, options.test, *(options.extra or ())]
    if not all(isinstance(file, str | os.PathLike | None) for file in files):
        return None
    paths = ("data", "train", "test", "vectors", "cache")
    plain = ("no_header", "encoding", "rows")
    return (
        {name: absolute(getattr(options, name)) for name in paths}
        | {name: getattr(options, name) for name in plain}
        | {"columns": parse_columns(options.columns)}
        | {"extra": options.extra and [absolute(file) for file in options.extra]}
    )
