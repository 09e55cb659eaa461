"""Word vectors from a pretrained encoder's input layer, which costs no pass through it."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from competition.models.interface import Array, Weights
from competition.models.pretrained import backbone
from competition.models.pretrained.encoder import Encoder

MAX_PIECES = 8


def token_vectors(encoder: Weights, words: pa.Array, common: Array, dimensions: int) -> Array:
    """Sum each word's pieces, and project onto the `common` words' principal components."""
    table = Encoder(encoder, "cpu").network.get_input_embeddings().weight.detach().numpy()
    ids, offsets = backbone.word_pieces(backbone.load_tokenizer(encoder), words, MAX_PIECES)
    pieces = sparse.csr_array(
        (np.ones(len(ids), np.float32), ids, offsets), (len(words), len(table))
    )
    vectors = pieces @ (table - table.mean(axis=0))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6)
    vectors -= vectors[common].mean(axis=0)
    spread = vectors[common].astype(np.float64)
    directions = np.linalg.eigh(spread.T @ spread)[1][:, ::-1][:, :dimensions]
    return np.asarray(vectors @ directions, np.float32)
