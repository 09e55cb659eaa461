"""The table of base models. Each is a module like `interface.BaseModelModule`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from competition.models.base import attention, esim, gru, ngram, transformer
from competition.models.interface import BaseModelModule, Weights


class Registered(NamedTuple):
    module: BaseModelModule
    # For a model that fine-tunes a pretrained network: gets its weights, given the settings.
    fetch_backbone: Callable[[Any], Weights] | None = None

    @property
    def is_pretrained(self) -> bool:
        """Such a model reads a pair a hundred times slower than the others."""
        return self.fetch_backbone is not None


BASE_MODELS = {
    "gru": Registered(gru),
    "attention": Registered(attention),
    "ngram": Registered(ngram),
    "esim": Registered(esim),
    "transformer": Registered(transformer, transformer.fetch_backbone),
}
