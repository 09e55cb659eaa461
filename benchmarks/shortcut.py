"""What each value of `shortcut` saves and costs, with the run in --out."""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit

from benchmarks.common import parser, part_labels, print_table
from competition import Model
from competition.features.corpus import Corpus
from competition.models.evaluation.metrics import log_loss, row_losses
from competition.models.stacking.cascade import Cascade
from competition.reading.layout import Reading
from competition.reading.pairs import read_pairs
from competition.reading.sources import Source, find_table
from competition.scoring.scorer import model_pairs

LAST_ROWS = 20_000


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--margins", type=float, nargs="+", default=[0.01, 0.03, 0.05, 0.1])
    options.add_argument("--files", type=Path, nargs="+", default=[], help="more pairs to look at")
    arguments = options.parse_args()
    model = Model.load(arguments.out / "model", device="cpu")
    scorer, oof = model.scorer, pd.read_parquet(arguments.out / "oof.parquet")
    losses = row_losses(oof["is_duplicate"].to_numpy(), logit(oof["text_stack"].to_numpy()))
    looks = [logit(oof[scorer.quick_models].to_numpy().T)]
    for path in arguments.files:
        pairs = read_pairs(Source(path), Reading())
        corpus = Corpus.of(pairs.question1[-LAST_ROWS:], pairs.question2[-LAST_ROWS:])
        looks.append([*scorer.first_fits(model_pairs(corpus, scorer.lexicon)).values()])
    public = part_labels(arguments.data, "public")
    test = read_pairs(find_table(arguments.data, "test"), Reading()).take(
        public["test_id"].to_numpy()
    )

    def public_loss(margin: float) -> float:
        other = copy.copy(model)
        other.scorer = replace(scorer, shortcut=margin)
        return log_loss(
            public["is_duplicate"].to_numpy(), other.pair_logits(test.question1, test.question2)
        )

    rows = [[0, "0%", *["100%"] * len(looks), public_loss(0)]]
    for margin in arguments.margins:
        doubts = [Cascade.of(look, margin) for look in looks]
        settled = np.delete(losses, doubts[0].uncertain_rows).sum() / losses.sum()
        shares = [f"{len(one.uncertain_rows) / len(one.logits):.0%}" for one in doubts]
        rows.append([str(margin), f"{settled:.0%}", *shares, public_loss(margin)])
    doubt = [f"In doubt: {name}" for name in ["training", *(path.name for path in arguments.files)]]
    print_table(
        [
            "`shortcut`",
            "Settled pairs' share of the out-of-fold loss",
            *doubt,
            "`text_stack`, `public`",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
