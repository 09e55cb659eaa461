"""Duplicate question detection. The names in `__all__` are the public ones."""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from competition.errors import InputError

if TYPE_CHECKING:
    from competition.api import pair_features, run, train, tune
    from competition.deduplication.dedupe import dedupe
    from competition.estimator import DuplicateClassifier
    from competition.experiments.blending import blend
    from competition.experiments.comparison import compare
    from competition.experiments.leaderboard import runs
    from competition.search.index import Index
    from competition.serving.evaluation import evaluate
    from competition.serving.model import Model

__all__ = [
    "DuplicateClassifier",
    "Index",
    "InputError",
    "Model",
    "blend",
    "compare",
    "dedupe",
    "evaluate",
    "pair_features",
    "run",
    "runs",
    "train",
    "tune",
]
__version__ = "0.7.0"

# `features` and `models` are links to the repository's top folders. A checkout may lack links.
if not Path(__file__).with_name("models").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

sys.meta_path.insert(0, import_module("competition.runtime.imported").Recorder)

# These load PyTorch, which `--help` must not wait for.
_HOMES = {
    "Index": "search.index",
    "Model": "serving.model",
    "dedupe": "deduplication.dedupe",
    "evaluate": "serving.evaluation",
    "train": "api",
    "run": "api",
    "tune": "api",
    "compare": "experiments.comparison",
    "blend": "experiments.blending",
    "runs": "experiments.leaderboard",
    "pair_features": "api",
    "DuplicateClassifier": "estimator",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
