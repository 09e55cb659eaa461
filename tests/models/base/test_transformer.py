"""An entailment backbone, against transformers' own forward pass, and the gate in front of it."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
import transformers
from scipy.special import expit, logit

from competition.models.base import ngram, transformer
from competition.models.interface import Context
from competition.models.neural import hardware
from competition.models.pretrained import backbone
from tests.support import encode, fetch_weights, sample_rows, sized_settings

TEXTS = ["How do I learn?", "Why is the sky blue at noon?", "why do cats purr " * 10]
ROWS = sample_rows()[1:]
PAIRS, LEXICON = encode([row[1:3] for row in ROWS])
LABELS = np.array([int(row[3]) for row in ROWS])


def plain_log_probabilities(folder, one, other):
    """In the order entailment, contradiction, neutral."""
    kind, tokenizer = transformers.AutoModelForSequenceClassification, transformers.AutoTokenizer
    ids = tokenizer.from_pretrained(folder)(one, other, return_tensors="pt").input_ids
    logits = kind.from_pretrained(folder, dtype=torch.float32)(ids).logits[0].detach()
    return logits.log_softmax(0)[[1, 0, 2]].numpy()


def settings_and_weights(folder, **chosen):
    usual = {"backbone": folder, "epochs": 1, "dropout": 0.0, "mixed_precision": False}
    settings = transformer.Settings(**usual | chosen)
    context = Context(LEXICON.network_vectors, 0, "cpu", backbone=fetch_weights(folder, "pairs"))
    return settings, transformer.fit(settings, PAIRS, LABELS, context).weights


def fitted(folder, **chosen):
    settings, weights = settings_and_weights(folder, **chosen)
    return transformer.load(settings, [weights], LEXICON.network_vectors, "cpu")


def test_a_cross_encoder_starts_from_its_entailment_head(tiny_entailment):
    score = fitted(tiny_entailment, learning_rate=1e-12)
    orders = (plain_log_probabilities(tiny_entailment, *TEXTS[:2][::step]) for step in (1, -1))
    expected = np.mean([logit(np.exp(one[0])) for one in orders])
    assert score(encode([TEXTS[:2]])[0])[0, 0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("backbone_name", ["tiny_entailment", "tiny_encoder"])
def test_training_on_starts_from_the_earlier_fit_with_its_head(backbone_name, request):
    folder = request.getfixturevalue(backbone_name)
    settings, earlier = settings_and_weights(folder, learning_rate=1e-2, tune_vectors=False)
    context = Context(
        LEXICON.network_vectors,
        1,
        "cpu",
        backbone=fetch_weights(folder, "pairs"),
        earlier_fit=earlier,
    )
    idle = settings.model_copy(update={"learning_rate": 1e-12})
    later = transformer.fit(idle, PAIRS, LABELS, context).weights
    assert later.keys() == earlier.keys()
    assert all(np.array_equal(later[key], earlier[key]) for key in earlier)


def test_splitting_a_long_batch_trains_the_same_network(tiny_entailment, monkeypatch):
    def logits(tokens, rate=1e-2):
        monkeypatch.setattr(transformer.PairClassifier, "cpu_training_tokens", tokens)
        return fitted(tiny_entailment, learning_rate=rate)(PAIRS)

    whole = logits(10**6)
    assert abs(logits(700) - whole).max() < abs(logits(10**6, 1e-12) - whole).max() / 50


@pytest.mark.parametrize(("share", "lowest_learns"), [(0.0, True), (0.5, False), (0.99, False)])
def test_frozen_layers_keep_their_weights_and_the_top_learns(tiny_entailment, share, lowest_learns):
    before = fetch_weights(tiny_entailment, "pairs")
    _, after = settings_and_weights(
        tiny_entailment, frozen_share=share, tune_vectors=False, learning_rate=1e-2
    )

    def learned(part):
        keys = [key for key in before if part in key]
        assert keys
        return any((before[key] != after[f"encoder.{key}"]).any() for key in keys)

    assert learned("layer.0.") == learned("rel_embeddings") == lowest_learns
    assert learned("layer.1.")
    assert learned("classifier")
    assert not learned("word_embeddings")


def test_frozen_token_vectors_give_the_scores_of_tunable_ones(tiny_entailment):
    settings, weights = settings_and_weights(tiny_entailment, learning_rate=1e-2)
    tunable, frozen = (
        transformer.load(one, [weights], LEXICON.network_vectors, "cpu")(PAIRS)
        for one in (settings, settings.model_copy(update={"tune_vectors": False}))
    )
    assert (tunable == frozen).all()


@pytest.mark.parametrize(
    ("text", "read_as"),
    [
        ("why do cats purr?", "why do cats purr"),
        ("is it 42?", "is it 42"),
        ("why? how?", "why? how"),
        ("what is the operator ?", "what is the operator ?"),
        ("what does it mean: ??", "what does it mean: ??"),
        ("?", "?"),
    ],
)
def test_only_a_closing_question_mark_goes_unread(tiny_entailment, text, read_as):
    tokenizer = backbone.load_tokenizer(fetch_weights(tiny_entailment, "pairs"))
    pairs, _ = encode([(text, text)])
    pieces = transformer.in_word_pieces(
        pairs, tokenizer, transformer.Settings(question_marks=False)
    )
    assert pieces.tokens.tolist() == tokenizer.encode(read_as, add_special_tokens=False).ids


def test_a_cpu_scores_in_bfloat16_only_if_the_model_was_trained_to(tiny_entailment, monkeypatch):
    settings, weights = settings_and_weights(tiny_entailment, learning_rate=1e-2)

    def probabilities(**chosen):
        changed = settings.model_copy(update=chosen)
        return expit(transformer.load(changed, [weights], LEXICON.network_vectors, "cpu")(PAIRS))

    exact = probabilities()
    monkeypatch.setattr(hardware, "half_type", lambda device: torch.bfloat16)
    assert (probabilities(mixed_precision=True) == exact).all()
    assert 0 < abs(probabilities(mixed_precision=True, bfloat16_on_cpu=True) - exact).max() < 0.05


def test_pairs_are_chosen_and_tokenised_before_the_gpu_is_taken(tiny_entailment, monkeypatch):
    events, fit_ngram = [], ngram.fit

    @contextmanager
    def gpu():
        events.append("taken")
        yield
        events.append("freed")

    monkeypatch.setattr(ngram, "fit", lambda *given: events.append("ngram") or fit_ngram(*given))
    tokenise = backbone.word_pieces
    monkeypatch.setattr(
        backbone, "word_pieces", lambda *given: events.append("tokenised") or tokenise(*given)
    )
    weights = fetch_weights(tiny_entailment, "pairs")
    context = Context(LEXICON.network_vectors, 0, "cpu", backbone=weights, sole_use_of_device=gpu)
    settings = transformer.Settings(most_pairs=20, uncertain_pairs=True, epochs=1)
    transformer.fit(settings, PAIRS, LABELS, context)
    assert events == ["ngram", "ngram", "tokenised", "taken", "freed"]


def test_a_budget_goes_to_the_pairs_that_words_cannot_decide():
    rng = np.random.default_rng(0)
    labels, is_plain = rng.integers(2, size=2000), np.arange(2000) % 2 == 0
    pairs, _ = encode(
        [(f"hint{y}" if plain else "a", "b") for y, plain in zip(labels, is_plain, strict=True)]
    )
    settings = transformer.Settings(most_pairs=500, uncertain_pairs=True)
    rows = transformer._training_rows(settings, pairs, labels, Context(np.empty(0), 0, "cpu"))
    assert len(set(rows)) == 500
    assert not is_plain[rows].any()


@pytest.mark.parametrize(("preset", "rows"), [("cpu", 64_000), ("overnight", 400_000)])
def test_only_cpu_on_a_large_set_cuts_the_transformers_work(preset, rows):
    settings = sized_settings(preset, rows)
    assert settings.gate.least_shared == settings.transformer.frozen_share == 0
    assert settings.transformer.question_marks
    assert not settings.transformer.bfloat16_on_cpu
