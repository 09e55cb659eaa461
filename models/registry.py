"""The table of base models. Each is a module like `interface.BaseModelModule`."""

from models import attention, esim, gru, ngram, transformer
from models.interface import BaseModelModule, StrictSettings

BASE_MODELS: dict[str, BaseModelModule] = {
    "gru": gru,
    "attention": attention,
    "ngram": ngram,
    "esim": esim,
    "transformer": transformer,
}


def pretrained_digest(name: str, settings: StrictSettings) -> str:
    """Identify the outside weights that a model starts from, if its module says it has any."""
    identify = getattr(BASE_MODELS[name], "pretrained_digest", None)
    return identify(settings) if identify else ""
