"""Which pretrained encoder to use, and what to do when it cannot be had."""

import re
from collections.abc import Iterable
from typing import Literal

import pyarrow as pa

from competition.cleaning.language import is_english
from competition.errors import InputError
from competition.models.interface import ModelError
from competition.models.pretrained.hub import HubBusyError
from competition.models.pretrained.network import Pretrained
from competition.runtime.log import warn

AUTO, NONE = "auto", "none"
ENGLISH = {"encoder": "intfloat/e5-small-v2", "retriever": "sentence-transformers/all-MiniLM-L6-v2"}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_HAS_SEEN_QUORA = re.compile(
    r"(^|/)(all-|multi-qa-|paraphrase-|bge-)|glue|qqp|quora", re.IGNORECASE
)


def fetch_network(name: str, reads: Literal["sentences", "pairs"]) -> Pretrained:
    """Raise `ModelError` if it cannot be had. A busy hub stops all work: a later try will do."""
    try:
        return Pretrained.fetch(name, reads)
    except HubBusyError as error:
        raise InputError(
            f"{error}. Try again later, or set HF_TOKEN for a higher limit."
        ) from error


def choose_encoder(
    role: str, setting: str, questions: pa.Array, held: Iterable[Pretrained | None] = ()
) -> Pretrained | None:
    """`auto` goes on without an encoder that cannot be had. One that the user named does not.

    A network that is `held` already is not loaded again.
    """
    if setting == NONE:
        return None
    name = default_name(role, is_english(questions)) if setting == AUTO else setting
    for network in held:
        if network and network.name == name:
            return network
    try:
        return fetch_network(name, "sentences")
    except ModelError as error:
        if setting != AUTO:
            raise InputError(f"The {role} {error}.") from error
        warn(going_on_without(role, error))
        return None


def default_name(role: str, for_english: bool) -> str:
    return ENGLISH[role] if for_english else MULTILINGUAL


def going_on_without(role: str, error: ModelError) -> str:
    instead = "BM25 alone will retrieve" if role == "retriever" else "Scores will be poorer"
    return f"Going on without the {role}: {error}. {instead}."


def warn_if_it_has_seen_quora(name: str) -> None:
    if _HAS_SEEN_QUORA.search(name):
        warn(
            f"{name} has seen Quora's labels, itself or through a teacher. That is fine for other "
            "data, but scores on Quora's pairs will be too good to be true."
        )
