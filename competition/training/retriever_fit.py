"""Tunes the retriever on groups twice, side by side: without one fold, and on all questions."""

from typing import NamedTuple

import numpy as np

from competition.errors import FitError
from competition.models.interface import Array, Context, ModelError, Weights
from competition.models.pretrained import retriever
from competition.reading.groups import Grouped
from competition.runtime.cache import CachedBytes
from competition.runtime.code_digests import code_digest
from competition.runtime.devices import local_device
from competition.runtime.digests import digest
from competition.runtime.services import Services
from competition.runtime.terminal import progress
from competition.runtime.workers import Advance, as_shares, sole_use_of_card


class Tuning(NamedTuple):
    settings: retriever.Settings
    weights: Weights
    grouped: Grouped
    vectors: Array
    seed: int


class Job(NamedTuple):
    name: str
    rows: Array
    device: str
    checkpoint: CachedBytes | None


def tuned_retrievers(tuning: Tuning, held_out: Array, services: Services) -> list[Weights]:
    """The one that has not seen the `held_out` questions, and the one that has."""
    settings, weights, grouped, _, seed = tuning
    key = digest(code_digest(__name__), settings, weights, vars(grouped), seed)
    jobs = []
    for rows in (np.flatnonzero(~held_out), np.arange(len(held_out))):
        name = f"retriever-{digest(key, rows)}"
        jobs.append(Job(name, rows, services.worker_device, services.checkpoint(name)))
    done = {job.name: entry for job in jobs if (entry := services.cache.load(job.name))}
    missing = [job for job in jobs if job.name not in done]
    with progress("tuning the retriever", len(missing)) as advance:
        for job, tuned in services.workers.map(tune, tuning, missing, advance):
            services.cache.store(job.name, tuned)
            done[job.name] = tuned
            if job.checkpoint:
                job.checkpoint.discard()
    return [done[job.name] for job in jobs]


def tune(tuning: Tuning, job: Job, advance: Advance) -> Weights:
    settings, weights, grouped, vectors, seed = tuning
    context = Context(
        vectors[job.rows], seed, local_device(job.device), as_shares(advance, 1), job.checkpoint
    )
    try:
        with sole_use_of_card():
            texts, groups = grouped.questions.take(job.rows), grouped.groups[job.rows]
            return retriever.tune(settings, weights, texts, groups, context)
    except ModelError as error:
        raise FitError(f"retriever: {error}.") from error
