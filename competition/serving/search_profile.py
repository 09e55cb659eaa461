"""What a model knows about searching and grouping, and the choice of retrievers."""

from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa

from competition.cleaning.language import is_english
from competition.errors import InputError
from competition.models.pretrained.network import Pretrained
from competition.runtime.log import inform
from competition.serving.encoders import AUTO, NONE, choose_encoder, default_name

Method = Literal["auto", "bm25", "dense", "both"]
# Beyond this many questions, `auto` retrieves with BM25 alone.
MAX_DENSE_ROWS = 100_000

# Each signal's weight, for a model that has learned none. From `benchmarks.own_questions`.
USUAL_WEIGHTS = {
    "bm25": {"logit": 0.5, "bm25": 8.0},
    "dense": {"logit": 0.15, "bm25": 3.0, "cosine": 20.0},
    "grouping": {"logit": 1.0, "cosine": 0.0, "constant": 0.0},
}


@dataclass(frozen=True)
class SearchProfile:
    retriever: Pretrained | None = None  # the one that the `dense` and `grouping` weights suit
    learned: dict[str, dict[str, float]] = field(default_factory=dict)

    def ranking(self, retriever: Pretrained | None) -> dict[str, float]:
        if retriever is None:
            return self.learned.get("bm25", USUAL_WEIGHTS["bm25"])
        suits = retriever is self.retriever
        return (
            self.learned.get("dense", USUAL_WEIGHTS["dense"]) if suits else USUAL_WEIGHTS["dense"]
        )

    def grouping(self, retriever: Pretrained | None) -> dict[str, float]:
        """The scale learned with BM25 needs no cosine, so it also serves any other retriever."""
        if retriever is self.retriever and "grouping" in self.learned:
            return self.learned["grouping"]
        return self.learned.get("bm25_grouping", USUAL_WEIGHTS["grouping"])

    def choose(
        self, method: Method, name: str | None, questions: pa.Array, for_groups: bool = False
    ) -> Pretrained | None:
        """Return the dense retriever for these questions, or None for BM25 alone."""
        if method not in ("auto", "bm25", "dense", "both"):
            raise InputError(f"Unknown retrieval {method!r}. Choose auto, bm25, dense or both.")
        if name and name != AUTO and method != "auto" and (method == "bm25") != (name == NONE):
            raise InputError(
                f"--retrieval {method} and --retriever {name} contradict each other. Leave one out."
            )
        if method == "bm25":
            return None
        if name == AUTO and method != "auto":  # the encoder is then needed, and must load
            name = default_name("retriever", is_english(questions))
        if name:
            return choose_encoder("retriever", name, questions, [self.retriever])
        scales = self.learned.keys() & {"grouping", "bm25_grouping"} if for_groups else set()
        if method == "auto" and scales and not (self.retriever and "grouping" in scales):
            return None  # it has learned to group with BM25 alone
        # The starter, and a model of format 2, know their grouping scale only with the retriever.
        needs_retriever = scales == {"grouping"}
        if method == "auto" and len(questions) > MAX_DENSE_ROWS and not needs_retriever:
            inform(
                f"With over {MAX_DENSE_ROWS:,} questions, BM25 alone retrieves, as encoding them "
                "would be slow. --retrieval both adds the encoder."
            )
            return None
        setting = AUTO if method == "auto" else default_name("retriever", is_english(questions))
        return self.retriever or choose_encoder("retriever", setting, questions)
