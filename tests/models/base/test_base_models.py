import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from competition.models.base import gru, transformer
from competition.models.base.augmentation import augment
from competition.models.interface import Context
from competition.models.neural import hardware
from competition.models.neural.batches import Batcher
from competition.models.neural.embedding import WordEmbedding
from competition.models.neural.optimiser import orthogonalise
from competition.models.pretrained import retriever
from competition.models.pretrained.backbone import load_network, load_tokenizer
from competition.models.pretrained.encoder import Encoder
from competition.models.registry import BASE_MODELS
from competition.runtime.jobs import Task
from competition.training.fold_fit import FoldData, FoldJob, fit_fold
from tests.support import encode, fetch_weights, sample_rows

ROWS = sample_rows()[1:]
TEXTS = [(row[1], row[2]) for row in ROWS]
LABELS = np.array([int(row[3]) for row in ROWS])
PAIRS, LEXICON = encode(TEXTS)
VECTORS = LEXICON.network_vectors
PAPER = {"pooling": "last", "tune_vectors": True, "optimiser": "adam", "l2": 1e-4}
VARIANTS = [
    ("gru", {}),
    ("gru", {"bidirectional": True, "idf_weighted": True}),
    *(("gru", PAPER | {"head": head}) for head in ("cosine", "euclidean", "manhattan")),
    ("gru", PAPER | {"head": "one_layer", "cell": "rnn"}),
    ("gru", PAPER | {"head": "two_layer", "augment": True}),
    ("attention", {}),
    (
        "attention",
        {"intra_attention": True, "window": False, "differences": False, "max_pooling": False},
    ),
    ("esim", {}),
    ("ngram", {}),
    ("transformer", {}),
]


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    """A tiny BERT with random weights, so that no test needs the network."""
    import transformers

    folder = tmp_path_factory.mktemp("backbone")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "how", "what", "?", *"abcdefghijkl"]
    words += [f"w{number}" for number in range(12)]
    transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(
        folder
    )
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
    )
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    return str(folder)


def settings_for(name, backbone, **chosen):
    small = {"units": 16, "epochs": 1, "batch_size": 32}
    usual = {"ngram": {}, "transformer": {"backbone": backbone, "epochs": 1, "batch_size": 32}}
    return BASE_MODELS[name].module.Settings(**usual.get(name, small) | chosen)


def context_for(name, settings, vectors=VECTORS):
    backbone = fetch_weights(settings.backbone, "pairs") if name == "transformer" else {}
    return Context(vectors, 0, "cpu", backbone=backbone)


def trained(name, settings, pairs=PAIRS, labels=LABELS, vectors=VECTORS):
    weights, *_ = BASE_MODELS[name].module.fit(
        settings, pairs, labels, context_for(name, settings, vectors)
    )
    return BASE_MODELS[name].module.load(settings, [weights], vectors, "cpu")


@pytest.mark.parametrize(("name", "chosen"), VARIANTS)
def test_padding_batch_mates_and_order_leave_a_score_alone(name, chosen, backbone):
    score = trained(name, settings_for(name, backbone, **chosen))
    probes = [*TEXTS[:4], ("", ""), ("", "what?"), ("new words", "other ones")]
    alone = [score(encode([pair], LEXICON)[0])[0, 0] for pair in probes]
    together, _ = encode([*probes, ("long " * 30, "longer " * 300)], LEXICON)
    assert np.isfinite(alone).all()
    assert np.std(alone) > 1e-3
    assert score(together)[0, :-1] == pytest.approx(alone, abs=1e-4)
    swapped = type(together)(
        **vars(together) | {"first": together.second, "second": together.first}
    )
    assert score(swapped)[0, :-1] == pytest.approx(alone, abs=1e-4)


@pytest.mark.parametrize("name", ["gru", "attention", "esim", "ngram", "transformer"])
@pytest.mark.slow
def test_learns_synonyms_which_word_overlap_cannot(name, backbone):
    # No pair shares a word: letter i means the same as word i.
    rng = np.random.default_rng(0)
    meaning, labels = rng.integers(4, size=1500), rng.integers(2, size=1500)
    other = (meaning + (1 - labels) * rng.integers(1, 4, 1500)) % 4
    texts = [
        (f"{'abcd'[one]} {rng.choice(list('efghijkl'))}", f"w{rng.integers(4, 12)} w{two}")
        for one, two in zip(meaning, other, strict=True)
    ]
    pairs, lexicon = encode(texts)
    longer = {"ngram": {}, "transformer": {"epochs": 25, "learning_rate": 3e-3, "dropout": 0.0}}
    settings = settings_for(name, backbone, **longer.get(name, {"epochs": 5}))
    rows = np.arange(1500)
    score = trained(name, settings, pairs.take(rows[:1200]), labels[:1200], lexicon.network_vectors)
    assert np.mean((score(pairs.take(rows[1200:]))[0] > 0) == labels[1200:]) > 0.9


@pytest.mark.parametrize(("name", "chosen"), [VARIANTS[0], *VARIANTS[6:8], *VARIANTS[9:]])
def test_a_folds_labels_never_reach_its_predictions(name, chosen, backbone):
    folds, settings = np.arange(len(LABELS)) % 3, settings_for(name, backbone, **chosen)

    def fold_zero(flipped):
        data = FoldData(
            PAIRS,
            VECTORS,
            LABELS ^ (folds == flipped),
            folds,
            folds >= 0,
            backbone=context_for(name, settings).backbone,
        )
        return fit_fold(data, FoldJob(name, name, settings, 0, 7), Task())[
            "held_out_logits"
        ].tobytes()

    assert fold_zero(flipped=0) == fold_zero(flipped=None) != fold_zero(flipped=1)


def test_a_transformer_on_a_budget_reads_only_that_many_pairs(backbone):
    def steps(most_pairs):
        chosen = {"most_pairs": most_pairs, "epochs": 1, "batch_size": 10}
        settings = settings_for("transformer", backbone, **chosen)
        pairs, context = PAIRS.take(np.arange(80)), context_for("transformer", settings)
        return len(
            BASE_MODELS["transformer"].module.fit(settings, pairs, LABELS[:80], context).curve
        )

    assert [steps(30), steps(0), steps(1000)] == [3, 8, 8]


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("flags", [True, False])
@pytest.mark.parametrize("name", ["gru", "attention"])
def test_working_word_by_word_gives_what_pytorchs_own_layers_do(name, flags, training):
    build = {
        "gru": gru.SiameseGRU,
        "attention": BASE_MODELS["attention"].module.DecomposableAttention,
    }
    chosen = {"dropout": 0.0, "tune_vectors": True, "idf_weighted": True, "match_flags": flags}
    network = build[name](settings_for(name, None, **chosen), torch.tensor(VECTORS)).train(training)
    batcher = Batcher(PAIRS, 40, "cpu")
    batch = batcher.gather(batcher.shortest_first()[50:100])

    def results(by_word):
        logits = network(batch._replace(by_word=by_word))
        return logits, torch.autograd.grad(logits.sum(), list(network.parameters()))

    torch.testing.assert_close(results(True), results(False), atol=1e-4, rtol=1e-3)


def test_a_vocabulary_taken_in_blocks_scores_as_a_whole_one(monkeypatch):
    network = gru.SiameseGRU(settings_for("gru", None), torch.tensor(VECTORS)).eval()

    def logits():
        batcher = Batcher(PAIRS, 40, "cpu")
        return network(batcher.gather(batcher.shortest_first()[50:100])._replace(by_word=True))

    whole = logits()
    monkeypatch.setattr("competition.models.neural.embedding.BLOCK_WORDS", 3)
    torch.testing.assert_close(logits(), whole, atol=1e-5, rtol=1e-4)


def test_a_word_with_one_kind_of_vector_keeps_it():
    pairs, _ = encode([("rare", "rare")])
    batcher = Batcher(pairs, 5, "cpu")
    batch = batcher.gather(batcher.shortest_first())
    embedding = WordEmbedding(gru.Settings(), torch.tensor([[0, 0, 0.6, -0.8]]))
    inputs = embedding(batch)[0][0, 0].detach()
    assert inputs[:2].all()
    assert inputs[3] / inputs[2] == pytest.approx(-0.8 / 0.6)


def test_augmentation_follows_the_paper():
    pairs = PAIRS.take(np.arange(100))
    doubled, labels = augment(pairs, LABELS[:100], seed=0)
    added = list(zip(doubled.first[100:], doubled.second[100:], strict=True))
    assert labels[100:].tolist() == [0] * 50 + [1] * 50
    assert set(np.ravel(added)) <= {*pairs.first, *pairs.second}
    for one, other in added[:50]:
        a, b = (set(pairs.tokens[pairs.offsets[q] : pairs.offsets[q + 1]]) for q in (one, other))
        assert len(a & b) / len(a | b) > 0.1
    assert all(one == other for one, other in added[50:75])
    duplicates = pairs.take(np.flatnonzero(LABELS[:100]))
    assert set(added[75:]) <= set(zip(duplicates.second, duplicates.first, strict=True))


def test_each_pair_is_in_one_batch_with_little_padding():
    rows = np.tile(np.arange(len(PAIRS)), 20)
    batcher = Batcher(PAIRS.take(rows), 40, "cpu")
    plan = batcher.shuffled(32, np.random.default_rng(0))
    assert sorted(torch.cat([batch.rows for batch in plan]).tolist()) == list(range(len(rows)))
    tokens = np.diff(PAIRS.offsets)[[PAIRS.first[rows], PAIRS.second[rows]]].sum()
    padded = sum(side.words.numel() for batch in plan for side in batcher.gather(batch)[:2])
    assert tokens <= padded < 1.3 * tokens


def test_pairs_that_are_read_as_one_text_are_batched_by_their_total_length():
    rows = Batcher(PAIRS, 250, "cpu", joined=True).shortest_first().rows.numpy()
    totals = np.diff(PAIRS.offsets).clip(max=250)[[PAIRS.first, PAIRS.second]].sum(axis=0)
    assert sorted(rows) == list(range(len(PAIRS)))
    assert totals[rows].tolist() == sorted(totals)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16, None])
@pytest.mark.slow
def test_each_precision_of_the_cuda_path_trains(half, monkeypatch):
    monkeypatch.setattr(hardware, "half_type", lambda device: half)
    score = trained("attention", settings_for("attention", None, epochs=20, learning_rate=0.03))
    assert np.mean((score(PAIRS)[0] > 0) == LABELS) > 0.8


class OuterProducts(TorchDispatchMode):
    """Counts the calls that PyTorch 2.13 would send to Triton on CUDA."""

    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.count += func.overloadpacket is torch.ops.aten.bmm and args[0].shape[2] == 1
        return func(*args, **kwargs or {})


def test_the_gradient_of_a_product_with_one_row_counts_as_an_outer_product():
    with OuterProducts() as seen:
        (torch.ones(2, 1, 3) @ torch.ones(2, 3, 4, requires_grad=True)).sum().backward()
    assert seen.count == 1


@pytest.mark.parametrize(("name", "chosen"), [*VARIANTS, ("transformer", "entailment")])
def test_no_step_needs_a_compiler_on_cuda(name, chosen, backbone, tiny_entailment):
    if chosen == "entailment":
        chosen, backbone = {}, tiny_entailment
    settings = settings_for(name, backbone, **chosen)
    pairs = PAIRS.take(np.arange(33))  # the last batch has one pair
    with OuterProducts() as seen:
        trained(name, settings, pairs, LABELS[:33])(pairs)
    assert seen.count == 0


def test_no_step_of_the_retriever_needs_a_compiler_on_cuda(tiny_encoder):
    weights, texts = fetch_weights(tiny_encoder), PAIRS.texts[:20]
    with OuterProducts() as seen:
        context = Context(Encoder(weights, "cpu").embed(texts), 0, "cpu")
        retriever.tune(retriever.Settings(epochs=1), weights, texts, np.arange(20) % 4, context)
    assert seen.count == 0


def test_the_transformer_joins_a_pair_as_its_tokenizer_does(backbone):
    weights = fetch_weights(backbone, "pairs")
    encoder, tokenizer = load_network(weights), load_tokenizer(weights)
    texts = [("how a b ?", "what c"), ("d", "e f g h i")]
    pairs = transformer.in_word_pieces(encode(texts)[0], tokenizer, transformer.Settings())
    batcher = Batcher(pairs, 40, "cpu")
    both = batcher.shortest_first()
    network = transformer.PairClassifier(transformer.Settings(), encoder, tokenizer)
    ids, mask, segments = network.join(batcher.gather(both), b_first=torch.tensor([False, True]))
    assert mask.all(dim=1).any(), "the longest pair has no padding"
    for place, row in enumerate(both.rows):
        expected = tokenizer.encode(*sorted(texts[row], key=len, reverse=place == 1))
        real = mask[place].bool()
        assert ids[place][real].tolist() == expected.ids
        assert segments[place][real].tolist() == expected.type_ids


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_muon_approximates_the_polar_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalise(matrix) - left @ right, 2) < 0.35
