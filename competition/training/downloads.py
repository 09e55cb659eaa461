"""The pretrained networks that one run needs. Each is fetched once, even if it has two roles."""

from functools import cached_property
from typing import Literal

from competition.models.pretrained.network import Pretrained
from competition.serving.encoders import fetch_network
from competition.serving.model_files import ModelParts
from competition.serving.starter import starter_parts


class Downloads:
    def __init__(self) -> None:
        self._networks: dict[tuple[str, str], Pretrained] = {}

    @cached_property
    def starter(self) -> ModelParts:
        """Raises `NoStarterError` if its networks cannot be had."""
        parts = starter_parts()
        if encoder := parts.search_profile.retriever:
            self._networks[encoder.name, "sentences"] = encoder
        return parts

    def network(self, name: str, reads: Literal["sentences", "pairs"]) -> Pretrained:
        """Raises `ModelError` if it cannot be had."""
        if (name, reads) not in self._networks:
            self._networks[name, reads] = fetch_network(name, reads)
        return self._networks[name, reads]
