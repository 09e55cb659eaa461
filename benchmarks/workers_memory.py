"""Measure a run's peak memory as if this machine had other cores and memory. Linux only.

The workers really start, and share the cores that there are. Pages that processes share count once
(PSS). Arguments other than the two below go to `qqp run`.
"""

import argparse
from unittest import mock

import psutil

from competition.cli import main as qqp
from competition.runtime.scheduling import GIB
from competition.runtime.stopwatch import memory_samples

SAMPLE_SECONDS = 1


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    options.add_argument("--cores", type=int, default=8)
    options.add_argument("--memory-gib", type=float, default=8)
    arguments, of_run = options.parse_known_args()
    memory = psutil.virtual_memory()._replace(total=int(arguments.memory_gib * GIB))
    with (
        memory_samples(lambda one: one.memory_full_info().pss, SAMPLE_SECONDS) as samples,
        mock.patch("joblib.cpu_count", return_value=arguments.cores),
        mock.patch("psutil.virtual_memory", return_value=memory),
    ):
        try:
            qqp(["run", "--threads", str(arguments.cores), *of_run])
        finally:  # a stopped run has a peak too
            print(f"Peak: {max(samples) / GIB:.2f} GiB")


if __name__ == "__main__":
    main()
