"""Decides how many workers a stage's jobs get, and how many threads each.

A job's threads can change its last bits. So they follow only from the stage's full list of jobs
and from the cores, and a stopped run resumes to the same bytes. Memory limits only the workers.
"""

from typing import NamedTuple

GIB = 2**30
WORKER_BYTES = int(0.4 * GIB)  # Python and the libraries
CUDA_BYTES = int(0.8 * GIB)  # of the host's memory, in each worker that uses a GPU
# One prepares its next job while the other keeps the GPU busy.
WORKERS_A_SLOT = 2


class Needs(NamedTuple):
    """What each of a stage's jobs needs."""

    memory: int = 0  # bytes at its peak, by estimate, beside what all jobs share
    gpu: bool = True  # it uses one, if there is one


class Schedule(NamedTuple):
    workers: int
    threads: int
    reason: str

    def __str__(self) -> str:
        return f"{self.workers} worker(s) with {self.threads} thread(s) each, as {self.reason}"


def schedule(jobs: int, needs: Needs, cores: int, memory: int, gpu_slots: int = 0) -> Schedule:
    """Many jobs get one thread each, which is the most efficient. A few jobs share the cores."""
    each = WORKER_BYTES + needs.memory
    if gpu_slots and needs.gpu:
        workers = WORKERS_A_SLOT * gpu_slots
        reason = f"the GPU memory holds {gpu_slots} fit(s) at a time"
        each += CUDA_BYTES
    else:
        workers, reason = cores, f"{jobs} job(s) share {cores} core(s)"
    workers = max(min(workers, jobs), 1)
    threads = max(cores // workers, 1)

    if workers > (fitting := max(memory // each, 1)):
        reason = f"each may need {each / GIB:.1f} GiB, and {memory / GIB:.1f} GiB is free to use"
        return Schedule(fitting, threads, reason)
    return Schedule(workers, threads, reason)
