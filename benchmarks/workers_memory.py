"""Measure a run's peak memory as if this machine had other cores and memory. Linux only.

The workers really start, and share the cores that there are. Pages that processes share count once
(PSS). Arguments other than the two below go to `qqp run`.
"""

import argparse
import threading
from contextlib import suppress
from unittest import mock

import psutil

from competition.cli import main as qqp
from competition.runtime.scheduling import GIB

SAMPLE_SECONDS = 1


def proportional_bytes() -> int:
    process = psutil.Process()
    total = 0
    for one in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):  # a worker may end at any moment
            total += one.memory_full_info().pss
    return total


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    options.add_argument("--cores", type=int, default=8)
    options.add_argument("--memory-gib", type=float, default=8)
    arguments, of_run = options.parse_known_args()
    memory = psutil.virtual_memory()._replace(total=int(arguments.memory_gib * GIB))
    samples = [0]
    done = threading.Event()

    def sample() -> None:
        while not done.wait(SAMPLE_SECONDS):
            samples.append(proportional_bytes())

    threading.Thread(target=sample, daemon=True).start()
    try:
        with (
            mock.patch("joblib.cpu_count", return_value=arguments.cores),
            mock.patch("psutil.virtual_memory", return_value=memory),
        ):
            qqp(["run", "--threads", str(arguments.cores), *of_run])
    finally:
        done.set()
        print(f"Peak: {max(samples) / GIB:.2f} GiB")


if __name__ == "__main__":
    main()
