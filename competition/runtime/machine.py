"""The cores and the memory that this process may use, also inside a container."""

import os
from contextlib import suppress
from pathlib import Path

import joblib
import psutil

MOST_OF_THE_MEMORY = 0.75  # the rest is for the system and the user's other programs
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def usable_cores() -> int:
    """joblib follows the process's affinity and a container's CPU quota."""
    return int(joblib.cpu_count())


def default_threads() -> int:
    """`OMP_NUM_THREADS` may list a count for each level of nesting."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return int(asked) if asked.isdecimal() and int(asked) else usable_cores()


def memory_for_workers() -> int:
    """Return the bytes that further processes may take."""
    memory = psutil.virtual_memory()
    total = memory.total
    for path in CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            total = min(total, int(Path(path).read_text("ascii")))
    own = psutil.Process().memory_info().rss
    return max(int(min(memory.available, MOST_OF_THE_MEMORY * total - own)), 0)
