import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers

from competition.models.pretrained.entailment import Entailment
from tests.support import fetch_weights

TEXTS = ["How do I learn?", "Why is the sky blue at noon?", "why do cats purr " * 10]


def plain_log_probabilities(folder, one, other):
    """In the order entailment, contradiction, neutral."""
    kind, tokenizer = transformers.AutoModelForSequenceClassification, transformers.AutoTokenizer
    ids = tokenizer.from_pretrained(folder)(one, other, return_tensors="pt").input_ids
    logits = kind.from_pretrained(folder, dtype=torch.float32)(ids).logits[0].detach()
    return logits.log_softmax(0)[[1, 0, 2]].numpy()


def test_skipping_unused_work_changes_no_output(tiny_entailment):
    model = Entailment(fetch_weights(tiny_entailment, "pairs"), "cpu")
    for first, second in (
        [[0, 1], [1, 0]],
        [[2, 0], [1, 0]],
    ):  # shorter than its buckets, and longer
        found = model.log_probabilities(pa.array(TEXTS), np.array(first), np.array(second))
        expected = [
            plain_log_probabilities(tiny_entailment, TEXTS[a], TEXTS[b])
            for a, b in zip(first, second, strict=True)
        ]
        assert found == pytest.approx(np.array(expected), abs=1e-4)
