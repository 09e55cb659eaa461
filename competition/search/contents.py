"""What an index holds, and how that is made from a collection."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from competition.models.pretrained.network import Pretrained
from competition.runtime.cache import Cache
from competition.search.bm25 import Bm25
from competition.search.boilerplate import Boilerplate
from competition.search.candidates import Retrievers
from competition.search.collection import questions_of
from competition.search.dense import Dense, encode
from competition.serving.choice import model_for_language
from competition.serving.model import Model
from competition.serving.search_profile import Method


class Contents(NamedTuple):
    collection: pa.Table
    retrievers: Retrievers
    retriever: Pretrained | None
    weights: dict[str, float]
    model: Model
    boilerplate: Boilerplate  # the retrievers read the questions without it


def build_contents(
    collection: pa.Table, model: Model, retrieval: Method, retriever: str | None, cache: Cache
) -> Contents:
    cleaned = model.preparation.cleaned(questions_of(collection))
    model = model_for_language(model, cleaned)
    boilerplate = Boilerplate.learn(cleaned)
    texts = boilerplate.strip(cleaned)
    encoder = model.search_profile.choose(retrieval, retriever, texts)
    dense = encoder and Dense.of(encoder, texts, model.device, cache).with_graph()
    retrievers = Retrievers(None if retrieval == "dense" else Bm25.build(texts), dense)
    weights = model.search_profile.ranking(encoder)
    return Contents(collection, retrievers, encoder, weights, model, boilerplate)


def with_collection(old: Contents, collection: pa.Table, cache: Cache) -> Contents:
    """Boilerplate and BM25's weights depend on the whole collection. Vectors are reused."""
    preparation = old.model.preparation
    cleaned = preparation.cleaned(questions_of(collection))
    boilerplate = Boilerplate.learn(cleaned)
    texts = boilerplate.strip(cleaned)
    dense = old.retrievers.dense
    if dense and dense.is_stale:
        dense = Dense.of(dense.network, texts, dense.device, cache).with_graph()
    elif dense:
        old_texts = old.boilerplate.strip(preparation.cleaned(questions_of(old.collection)))
        places = pc.index_in(texts, old_texts).fill_null(-1).to_numpy()
        is_new = places < 0
        vectors = dense.vectors[places]
        if is_new.any():
            vectors[is_new] = encode(dense.network, texts.filter(is_new), dense.device, cache)
        dense = dense.with_vectors(vectors).with_graph()
    return old._replace(
        collection=collection.combine_chunks(),
        retrievers=Retrievers(old.retrievers.bm25 and Bm25.build(texts), dense),
        boilerplate=boilerplate,
    )
