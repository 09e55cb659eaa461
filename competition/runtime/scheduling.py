"""Decides how many workers a stage's jobs get, and how many threads each.

A job's threads can change its last bits. So on a CPU they follow only from the cores and the
stage's full list of jobs, and a stopped run resumes to the same bytes. Memory limits the workers.
"""

from typing import NamedTuple

GIB = 2**30
WORKER_BYTES = int(0.4 * GIB)  # Python and the libraries
CUDA_BYTES = int(0.8 * GIB)  # of the host's memory, in each worker that uses a GPU
# One prepares its next job while the other keeps the GPU busy.
WORKERS_A_SLOT = 2
# One fit leaves a large GPU waiting for Python most of the time, and four keep an H100 busy.
MOST_SLOTS = 4
# Of a GPU's memory, in each worker: CUDA's own, and a pass's activations.
GPU_WORKER_BYTES = int(1.5 * GIB)
MOST_OF_A_GPU = 0.8  # the rest is for the main process, the screen and errors in the estimates


class Needs(NamedTuple):
    """What each of a stage's jobs needs."""

    memory: int = 0  # bytes at its peak, by estimate, beside what all jobs share
    gpu: bool = True  # it uses one, if there is one
    gpu_memory: int = 0  # bytes there, for a pretrained network and what training adds to it


class Schedule(NamedTuple):
    workers: int
    threads: int
    reason: str

    def __str__(self) -> str:
        return f"{self.workers} worker(s) with {self.threads} thread(s) each, as {self.reason}"


def gpu_slots(gpus: dict[str, int], needs: Needs) -> tuple[str, ...]:
    """List each GPU once for each fit that may train on it at a time, given the bytes of each.

    Every GPU's first slot comes before any second one, so that a few jobs are spread over them all.
    """
    slot_bytes = WORKERS_A_SLOT * (GPU_WORKER_BYTES + needs.gpu_memory)
    return tuple(
        name
        for slot in range(MOST_SLOTS)
        for name, memory in gpus.items()
        if slot < max(MOST_OF_A_GPU * memory // slot_bytes, 1)
    )


def schedule(
    jobs: int, needs: Needs, cores: int, memory: int, slots: tuple[str, ...] = ()
) -> Schedule:
    """Many jobs get one thread each, which is the most efficient. A few jobs share the cores."""
    each = WORKER_BYTES + needs.memory
    workers = cores
    reason = f"{jobs} job(s) share {cores} core(s)"
    if slots:
        each += CUDA_BYTES
        # A worker launches its kernels from a core, so further slots need further cores.
        workers = max(cores, WORKERS_A_SLOT * len(set(slots)))
        if workers >= WORKERS_A_SLOT * len(slots):
            workers = WORKERS_A_SLOT * len(slots)
            reason = f"the GPU memory holds {len(slots)} fit(s) at a time"
    workers = max(min(workers, jobs), 1)
    threads = max(cores // workers, 1)

    if workers > (fitting := max(memory // each, 1)):
        reason = f"each may need {each / GIB:.1f} GiB, and {memory / GIB:.1f} GiB is free to use"
        return Schedule(fitting, max(cores // fitting, 1) if slots else threads, reason)
    return Schedule(workers, threads, reason)
