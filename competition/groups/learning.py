"""Prepares a model of groups for search: tunes its retriever, and weighs its signals."""

import json
from dataclasses import replace

import numpy as np

from competition.features.arrays import Array, Columns
from competition.groups.retriever_fit import RetrieverData, tune_retriever
from competition.groups.weights import (
    KnownAnswers,
    grouping_weights,
    has_few_questions,
    ranking_weights,
)
from competition.models.pretrained.backbone import array_as_text, text_as_array
from competition.models.pretrained.network import Pretrained
from competition.reading.groups import DrawnPairs, Grouped
from competition.runtime.cache import Cache
from competition.runtime.compute import Compute
from competition.runtime.log import inform
from competition.search.dense import Dense
from competition.serving.search_profile import SearchProfile
from competition.settings import Settings
from competition.training.recipe import Recipe
from competition.training.text_model import TextModel


def learn_search(
    pairs: DrawnPairs, text: TextModel, recipe: Recipe, compute: Compute
) -> SearchProfile:
    """Search for the questions of fold 0, with a model that has not seen them."""
    fold_model = text.without_first_fold(recipe, compute.device)
    held_out = pairs.question_folds == 0
    cleaned = fold_model.preparation.cleaned(pairs.grouped.questions)
    grouped = Grouped(cleaned, pairs.grouped.groups)
    kept = measured = recipe.retriever
    if kept and not has_few_questions(grouped, fold_model):
        kept, measured = _better_retriever(
            grouped, held_out, kept, recipe.settings, recipe.seed, compute
        )

    known = KnownAnswers(grouped, held_out, fold_model, recipe.seed)
    arguments = known, measured, recipe.settings.search_queries
    entry = compute.cached("search", _learn_weights, *arguments, cache=compute.cache)
    usual = replace(recipe, retriever=kept).search_profile
    return SearchProfile(kept, usual.learned | json.loads(array_as_text(entry["json"])))


def _learn_weights(
    known: KnownAnswers, retriever: Pretrained | None, queries: int, cache: Cache
) -> Columns:
    dense = retriever and Dense.of(retriever, known.grouped.questions, known.model.device, cache)
    weights = ranking_weights(known, queries, dense)
    if scale := grouping_weights(known, None):
        weights["bm25_grouping"] = scale
    if dense and (scale := grouping_weights(known, dense)):
        weights["grouping"] = scale
    return {"json": text_as_array(json.dumps(weights))}


def _better_retriever(
    grouped: Grouped,
    held_out: Array,
    untuned: Pretrained,
    settings: Settings,
    seed: int,
    compute: Compute,
) -> tuple[Pretrained, Pretrained]:
    """Return the retriever to keep, and its twin that has not seen the held-out questions."""
    plain = Dense.of(untuned, grouped.questions, compute.device, compute.cache)
    data = RetrieverData(settings.retriever, untuned.weights, grouped, plain.vectors, seed)
    jobs = [np.arange(len(held_out)), np.flatnonzero(~held_out)]
    tuned, twin = (
        Pretrained(f"{untuned.name}, tuned", weights)
        for weights in compute.map("retriever", tune_retriever, data, jobs)
    )
    asked = np.flatnonzero(held_out & (np.bincount(grouped.groups)[grouped.groups] > 1))

    def first_match_accuracy(dense: Dense) -> float:
        rows = dense.nearest(dense.vectors[asked], 2)
        nearest = np.where(rows[:, 0] == asked, rows[:, 1], rows[:, 0])
        return float(np.mean(grouped.groups[nearest] == grouped.groups[asked]))

    before = first_match_accuracy(plain)
    after = first_match_accuracy(Dense.of(twin, grouped.questions, compute.device, compute.cache))
    inform(
        f"A held-out question's nearest other is in its group for {before:.1%} with the untuned "
        f"retriever and {after:.1%} with the tuned one. The better is kept."
    )
    return (untuned, untuned) if after < before else (tuned, twin)
