"""The rules that suit a preset to the facts, in the order in which they apply.

Each rule gives its changes and its reason, or None. A setting that the user chose stays as it is,
unless it is `auto`. `metrics.json` lists the rules that changed something.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from competition.errors import InputError
from competition.models.interface import ModelError
from competition.nested_settings import SettingsDict
from competition.runtime.log import inform, warn
from competition.serving.encoders import AUTO, NONE, default_name, going_on_without
from competition.serving.starter import NoStarterError
from competition.training.downloads import Downloads
from competition.training.facts import Facts
from competition.training.sizes import sized

PAIRS_FOR_PLAIN_TREES = 8000
FEWEST_STEPS, SMALLEST_BATCH = 120, 16
MOST_EPOCHS = 15  # with more, a network memorises a tiny set
WORD_NETWORKS = ("gru", "attention", "esim")
PAIRS_FOR_A_FULL_READ = 64_000
FEW_QUESTIONS = 40_000  # a CPU can encode this many
LONG_TEST_FILE = 100_000  # pairs, for which pretrained networks would take hours
PAIRS_TO_TUNE_BESIDE_STARTER = 2000
MANY_GROUPED_QUESTIONS = 2000
TRANSFORMER_PRESETS = ("overnight", "gpu")  # these are chosen for their transformer


class Adjustment(NamedTuple):
    changes: SettingsDict  # under dotted names
    reason: str
    tell: Callable[[str], None] | None = None  # how the reason is logged, if at all
    overrides_user: bool = False


@dataclass
class Draft:
    """The settings so far, under dotted names: `usual` ones, with the user's `chosen` over them."""

    usual: SettingsDict
    chosen: SettingsDict
    named_preset: str | None  # if the user named one
    downloads: Downloads = field(default_factory=Downloads)
    not_downloaded: list[str] = field(default_factory=list)  # what the run goes on without

    def __getitem__(self, name: str) -> Any:
        return self.chosen[name] if name in self.chosen else self.usual[name]


def bundled_sample(facts: Facts, settings: Draft) -> Adjustment | None:
    if not facts.is_bundled_sample:
        return None
    return Adjustment({"encoder": NONE, "retriever.backbone": NONE}, "It must need no network.")


def model_sizes(facts: Facts, settings: Draft) -> Adjustment:
    changes = sized(settings.usual, "training_pairs", facts.training_pairs)
    if facts.training_pairs < PAIRS_FOR_PLAIN_TREES:
        changes["text_stack.lightgbm.extra_trees"] = True
        changes["final_stack.lightgbm.extra_trees"] = True
    return Adjustment(changes, "Fewer pairs need smaller networks and trees, or they overfit.")


def reading_more(facts: Facts, settings: Draft) -> Adjustment:
    changes = sized(settings.usual, "file_pairs", facts.file_pairs)
    if facts.file_pairs <= PAIRS_FOR_A_FULL_READ:
        changes["transformer.question_marks"] = True
        changes["transformer.bfloat16_on_cpu"] = False
    return Adjustment(changes, "A smaller file leaves the slow sources time to skip less.")


def fold_count(facts: Facts, settings: Draft) -> Adjustment:
    if facts.own_folds:
        reason = "The training file has its own folds."
        return Adjustment({"folds": facts.own_folds}, reason, overrides_user=True)
    folds = min(settings.usual["folds"], facts.most_folds)
    return Adjustment({"folds": folds}, "Each fold needs a few pairs of both labels.")


def enough_steps(facts: Facts, settings: Draft) -> Adjustment:
    """Shrink the batches, and then add epochs, unless the user has chosen either."""
    pairs_a_fit = facts.training_pairs * (1 - 1 / settings["folds"])
    changes = {}
    for network in WORD_NETWORKS:
        epochs, batch_size = f"{network}.epochs", f"{network}.batch_size"
        if not settings.chosen.keys() & {epochs, batch_size}:
            fitting = max(int(pairs_a_fit * settings[epochs] / FEWEST_STEPS), SMALLEST_BATCH)
            changes[batch_size] = min(settings[batch_size], fitting)
            steps_an_epoch = max(math.ceil(pairs_a_fit / changes[batch_size]), 1)
            needed = min(round(FEWEST_STEPS / steps_an_epoch), MOST_EPOCHS)
            changes[epochs] = max(settings[epochs], needed)
    return Adjustment(changes, f"A network needs about {FEWEST_STEPS} steps to learn anything.")


def fold_grouping(facts: Facts, settings: Draft) -> Adjustment:
    if facts.has_groups:
        reason = "Pairs are drawn from the groups, so their graph says nothing about other pairs."
        changes = {"fold_grouping": "questions", "graph": False}
        return Adjustment(changes, reason, overrides_user=True)
    if facts.test_reuses_questions:
        reason = "Test pairs reuse training questions, so held-out pairs may too."
        return Adjustment({"fold_grouping": "rows"}, reason)
    reason = "The model will meet new questions, so held-out pairs get new questions too."
    return Adjustment({"fold_grouping": "questions"}, reason)


def starter(facts: Facts, settings: Draft) -> Adjustment | None:
    if settings["starter"] != AUTO:
        return None
    left_out = {"starter": False}
    to_keep_it = "To use it all the same, set starter = true in --config."
    if settings["encoder"] != AUTO or facts.questions > FEW_QUESTIONS or not facts.is_english:
        reason = f'It is for up to {FEW_QUESTIONS:,} English questions, with encoder = "auto".'
        return Adjustment(left_out, reason)
    if facts.is_quoras:
        reason = "Leaving out the starter, as these are Quora's pairs and it has seen their labels."
        return Adjustment(left_out, f"{reason} {to_keep_it}", inform)
    if facts.test_pairs > LONG_TEST_FILE:
        reason = f"Leaving out the starter, which is too slow for {facts.test_pairs:,} test pairs."
        return Adjustment(left_out, f"{reason} {to_keep_it}", warn)
    try:
        settings.downloads.starter  # noqa: B018
    except NoStarterError as error:
        settings.not_downloaded.append("the starter")
        reason = f"Going on without the starter, so scores will be poorer. {error}"
        return Adjustment(left_out, reason, warn)
    return Adjustment({"starter": True}, "Starting from the starter model.", inform)


def small_set_with_starter(facts: Facts, settings: Draft) -> Adjustment | None:
    if not (settings["starter"] and _is_small(facts)):
        return None
    fewest = min(settings.usual["transformer_min_rows"], PAIRS_TO_TUNE_BESIDE_STARTER)
    return Adjustment(
        {"chunk_rows": 250, "transformer_min_rows": fewest},
        "The starter is slow, so short chunks keep every core busy. A transformer then adds little "
        "time.",
    )


def transformer(facts: Facts, settings: Draft) -> Adjustment | None:
    """A preset may go on without its transformer, unless the user has plainly asked for one."""
    if "models" in settings.chosen or "transformer" not in settings["models"]:
        return None
    left_out = {"models": [name for name in settings["models"] if name != "transformer"]}
    if settings["starter"] and facts.has_groups and settings["transformer_min_rows"]:
        return Adjustment(left_out, "Tuning the retriever takes the transformer's time.")
    if facts.file_pairs < settings["transformer_min_rows"]:
        return Adjustment(left_out, "There are fewer pairs than transformer_min_rows.")
    try:
        settings.downloads.network(settings["transformer.backbone"], "pairs")
    except ModelError as error:
        if (
            settings.named_preset in TRANSFORMER_PRESETS
            or "transformer.backbone" in settings.chosen
        ):
            raise InputError(
                f"transformer: {error}. To go on without it, pass --models "
                f"{','.join(left_out['models'])}."
            ) from error
        settings.not_downloaded.append("transformer")
        return Adjustment(left_out, f"Going on without transformer: {error}", warn)
    return None


def many_groups_with_starter(facts: Facts, settings: Draft) -> Adjustment | None:
    has_many = facts.has_groups and facts.questions >= MANY_GROUPED_QUESTIONS
    shares_gate = "transformer" in settings["models"] or any(
        name.startswith("cross_encoders.") for name in settings.chosen
    )
    if not (settings["starter"] and has_many) or shares_gate:
        return None
    return Adjustment(
        {"gate.low": 0.3, "gate.high": 0.7, "gate.few_shared": 0.0},
        "Drawn pairs are many, and the most uncertain hold most of the entailment model's gain.",
    )


def encoder_features(facts: Facts, settings: Draft) -> Adjustment | None:
    if settings["encoder"] == NONE:
        return Adjustment({"encoder_features": False}, "There is no encoder.")
    if settings["encoder_features"] != AUTO:
        return None
    if settings["encoder"] != AUTO:
        return Adjustment({"encoder_features": True}, "The settings ask for an encoder.")
    if facts.has_card or _is_small(facts):
        return Adjustment({"encoder_features": True}, "This machine can encode the questions.")
    return Adjustment(
        {"encoder_features": False},
        "Skipping the sentence encoder's features, as a CPU is slow to encode this many questions. "
        "Set encoder_features = true to include them.",
        inform,
    )


def encoder(facts: Facts, settings: Draft) -> Adjustment | None:
    if settings["encoder"] != AUTO:
        return None
    if not (settings["encoder_features"] or settings["token_vector_dimensions"]):
        return Adjustment({"encoder": NONE}, "Neither its features nor its vectors are used.")
    found = _default_encoder("encoder", "encoder", facts, settings)
    if found.changes["encoder"] == NONE:
        found.changes["encoder_features"] = False
    return found


def retriever(facts: Facts, settings: Draft) -> Adjustment | None:
    if settings["retriever.backbone"] != AUTO:
        return None
    if facts.questions > FEW_QUESTIONS and not facts.has_card:
        return Adjustment({"retriever.backbone": NONE}, "There are too many questions to encode.")
    return _default_encoder("retriever", "retriever.backbone", facts, settings)


RULES: list[Callable[[Facts, Draft], Adjustment | None]] = [
    bundled_sample,
    model_sizes,
    reading_more,
    fold_count,
    enough_steps,
    fold_grouping,
    starter,
    small_set_with_starter,
    transformer,
    many_groups_with_starter,
    encoder_features,
    encoder,
    retriever,
]


def apply_rules(facts: Facts, settings: Draft) -> list[dict[str, Any]]:
    """Change the draft, and return a record of each rule that changed what the run will use."""
    record = []
    for rule in RULES:
        adjustment = rule(facts, settings)
        if adjustment is None:
            continue
        before = {name: settings[name] for name in adjustment.changes}
        settings.usual |= adjustment.changes
        if adjustment.overrides_user:
            for name in adjustment.changes:
                settings.chosen.pop(name, None)
        changes = {name: settings[name] for name in before if settings[name] != before[name]}
        if changes:
            record.append({"rule": rule.__name__, "changes": changes, "reason": adjustment.reason})
            if adjustment.tell:
                adjustment.tell(adjustment.reason)
    return record


def _is_small(facts: Facts) -> bool:
    return facts.questions <= FEW_QUESTIONS and facts.test_pairs <= LONG_TEST_FILE


def _default_encoder(role: str, setting: str, facts: Facts, settings: Draft) -> Adjustment:
    name = default_name(role, facts.is_english)
    try:
        settings.downloads.network(name, "sentences")
    except ModelError as error:
        settings.not_downloaded.append(f"the {role}")
        return Adjustment({setting: NONE}, going_on_without(role, error), warn)
    language = "English" if facts.is_english else "other languages"
    return Adjustment({setting: name}, f"It is the default for {language}.")
