"""Retrain the GRU paper's and the attention post's models, and score them on the test pairs."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.common import parser, part_labels, print_table, run_of
from competition.columns.source import model_pairs
from competition.features.corpus import Corpus
from competition.features.text import text_features
from competition.models.evaluation.metrics import measure
from competition.models.registry import BASE_MODELS
from competition.training.cross_validation import fold_data
from competition.training.dataset import build_dataset
from competition.training.fold_fit import FoldJob, fit_fold

# Nothing that the sources lack: no learned dimensions, match flags or Muon.
PLAIN = {"learned_dimensions": 0, "match_flags": False, "optimiser": "adam", "weight_decay": 0.0}
PLAIN |= {"max_tokens": 30, "batch_size": 256, "learning_rate": 4e-3, "dropout": 0.0}
PAPER = PLAIN | {"tune_vectors": True, "pooling": "last", "bidirectional": False}
POST = PLAIN | {"window": False, "differences": False, "max_pooling": False}

# A published figure marked * is from the source's validation split, as it has none on `wang`.
ROWS: list[tuple[str, str, dict[str, Any], str]] = [
    ("GRU, 1 layer, augmented", "gru", {"head": "one_layer", "augment": True}, "0.8524 / 0.8474"),
    ("GRU, 2 layers, augmented", "gru", {"head": "two_layer", "augment": True}, "0.8495 / 0.8418"),
    ("GRU, 1 layer", "gru", {"head": "one_layer"}, "0.8447 / 0.8391"),
    ("GRU, 2 layers", "gru", {"head": "two_layer"}, "0.8431 / 0.8356"),
    ("GRU, weighted Manhattan", "gru", {"head": "manhattan"}, "0.8235 / 0.8161"),
    ("GRU, Euclidean", "gru", {"head": "euclidean"}, "0.8309 / 0.7735 *"),
    ("GRU, cosine", "gru", {"head": "cosine"}, "0.7708 / 0.7170 *"),
    ("RNN, 2 layers", "gru", {"head": "two_layer", "cell": "rnn"}, "0.8094 / 0.7220 *"),
    ("Attention, intra-sentence", "attention", {"intra_attention": True}, "not run"),
    ("Attention", "attention", {}, "0.82 *"),
]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--units", type=int, default=64, help="the GRU paper has 250")
    options.add_argument("--epochs", type=int, default=2)
    options.add_argument("--l2", type=float, default=1e-6, help="the paper has 1e-4")
    options.add_argument("--all-vectors", action="store_true", help="as a run's networks read")
    options.add_argument("--only", nargs="+", choices=[row[0] for row in ROWS], metavar="ROW")
    arguments = options.parse_args()
    rows = [row for row in ROWS if row[0] in (arguments.only or [row[0]])]
    parts = [part_labels(arguments.data, part) for part in ("wang", "public")]
    size = {"units": arguments.units, "epochs": arguments.epochs}
    shared = {"gru": PAPER | size | {"l2": arguments.l2}, "attention": POST | size}

    def scored(logits: np.ndarray) -> list[str]:
        figures = [measure(one["is_duplicate"].to_numpy(), logits[one["test_id"]]) for one in parts]
        return [f"{one['accuracy']:.4f} / {one['f1']:.4f}" for one in figures]

    with run_of(arguments) as (inputs, compute):
        assert inputs.test
        training = build_dataset(inputs.train, inputs.train_only, inputs.recipe, compute)
        lexicon = training.lexicon
        test = inputs.test
        corpus = Corpus.of(test.question1, test.question2)
        vectors = lexicon.network_vectors if arguments.all_vectors else lexicon.arrays["vectors"]
        # One fit on all the training pairs. The fold held out is of easy pairs, and goes unused.
        data = fold_data(training, inputs.recipe)
        data = replace(data, vectors=vectors, folds=data.trainable.astype(np.int8))
        fits = [
            FoldJob(
                model,
                model,
                BASE_MODELS[model].module.Settings(**shared[model] | own),
                fold=0,
                seed=0,
            )
            for _, model, own, _ in rows
        ]
        table = []
        for row, fit, done in zip(
            rows, fits, compute.map("papers", fit_fold, data, fits), strict=True
        ):
            score = BASE_MODELS[fit.name].module.load(
                fit.settings, [done["weights"]], vectors, compute.device
            )
            table.append([row[0], *scored(score(model_pairs(corpus, lexicon))[0]), row[3]])

        overlap = text_features(training.corpus, lexicon)["overlap_score"][
            : training.labelled_count, None
        ]
        regression = LogisticRegression().fit(overlap, inputs.train.labels)
        logits = regression.decision_function(
            text_features(corpus, lexicon)["overlap_score"][:, None]
        )
        table.append(
            ["Logistic regression on `overlap_score`", *scored(logits), "a little above chance"]
        )
    print_table(["Model", "`wang`: accuracy / F1", "`public`", "Published"], table)


if __name__ == "__main__":
    main()
