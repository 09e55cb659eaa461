"""The table of base models. Each is a module like `interface.BaseModelModule`."""

from typing import Any

from competition.models import attention, esim, gru, ngram, transformer
from competition.models.interface import BaseModelModule, StrictSettings

_MODULES: list[Any] = [gru, attention, ngram, esim, transformer]
BASE_MODELS: dict[str, BaseModelModule] = {one.__name__.split(".")[-1]: one for one in _MODULES}


def pretrained_digest(name: str, settings: StrictSettings) -> str:
    """Identify the outside weights that a model starts from, if its module says it has any."""
    identify = getattr(BASE_MODELS[name], "pretrained_digest", None)
    return identify(settings) if identify else ""


def is_costly(name: str) -> bool:
    """A pretrained model reads a pair a hundred times slower than the others."""
    return hasattr(BASE_MODELS[name], "pretrained_digest")
