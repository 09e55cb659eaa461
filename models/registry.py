"""The table of base models. Each is a module like `interface.BaseModelModule`."""

from typing import NamedTuple

from competition.models.base import attention, esim, gru, ngram, transformer
from competition.models.interface import BaseModelModule


class Registered(NamedTuple):
    module: BaseModelModule
    is_pretrained: bool = False  # such a model reads a pair a hundred times slower


BASE_MODELS = {
    "gru": Registered(gru),
    "attention": Registered(attention),
    "ngram": Registered(ngram),
    "esim": Registered(esim),
    "transformer": Registered(transformer, is_pretrained=True),
}
