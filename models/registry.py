"""The table of base models. Each is a module like `interface.BaseModelModule`."""

from importlib import import_module
from typing import cast

from models.interface import BaseModelModule, StrictSettings

MODEL_NAMES = ["gru", "attention", "ngram", "esim", "transformer"]
BASE_MODELS = {name: cast(BaseModelModule, import_module(f"models.{name}")) for name in MODEL_NAMES}


def pretrained_digest(name: str, settings: StrictSettings) -> str:
    """Identify the outside weights that a model starts from, if its module says it has any."""
    identify = getattr(BASE_MODELS[name], "pretrained_digest", None)
    return identify(settings) if identify else ""
