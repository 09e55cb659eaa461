"""What to train: the settled settings, and the model's column sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from competition.cleaning.preparation import Preparation
from competition.columns.base_models import CrossEncoder, WordModel
from competition.columns.encoder import EncoderFeatures
from competition.columns.source import ColumnSource
from competition.columns.text import TextFeatures
from competition.errors import InputError
from competition.models.interface import ModelError
from competition.models.pretrained.network import Pretrained
from competition.models.registry import BASE_MODELS
from competition.nested_settings import SettingsDict, flattened, nested
from competition.reading.input_files import InputFile
from competition.runtime.log import warn
from competition.serving.encoders import AUTO, NONE, warn_if_it_has_seen_quora
from competition.serving.model_files import ModelParts
from competition.serving.search_profile import SearchProfile
from competition.settings import PRESETS, Settings, build_settings
from competition.training.facts import Facts
from competition.training.rules import Draft, apply_rules


@dataclass(frozen=True)
class Recipe:
    """The settings, with every `auto` in them settled and every pretrained model fetched."""

    preset: str
    facts: Facts
    settings: Settings
    applied_rules: list[dict[str, Any]]  # each one's name, changes and reason
    changed_settings: (
        SettingsDict  # the user's own, where they make a difference, under dotted names
    )
    vectors: InputFile | None
    seed: int
    starter: ModelParts | None  # if training starts from it
    preparation: Preparation
    sources: Sequence[ColumnSource]  # not yet fitted
    word_encoder: Pretrained | None  # provides token vectors for the networks
    retriever: Pretrained | None
    not_downloaded: list[str]  # the parts of the preset that the run goes on without

    @property
    def word_models(self) -> list[WordModel]:
        return [source for source in self.sources if isinstance(source, WordModel)]

    @property
    def other_sources(self) -> list[ColumnSource]:
        return [source for source in self.sources if not isinstance(source, WordModel)]

    @property
    def search_profile(self) -> SearchProfile:
        """The usual weights for search. With the starter's retriever, also its grouping scale."""
        if self.starter and self.retriever is self.starter.search_profile.retriever:
            return self.starter.search_profile
        return SearchProfile(self.retriever)


def settle_recipe(
    facts: Facts,
    named_preset: str | None,
    chosen: SettingsDict,
    vectors: InputFile | None,
    seed: int,
) -> Recipe:
    """Start from the preset, apply the rules, and lay the user's `chosen` settings over that."""
    preset = named_preset or ("gpu" if facts.has_card and not facts.is_bundled_sample else "cpu")
    if preset not in PRESETS:
        raise InputError(f"Unknown preset {preset!r}. Choose among {', '.join(PRESETS)}.")
    usual = flattened(build_settings(PRESETS[preset]).model_dump())
    draft = Draft(usual, flattened(chosen), named_preset)
    for name in [name for name, value in draft.chosen.items() if value == AUTO]:
        draft.usual[name] = draft.chosen.pop(name)  # the user leaves these to the rules
    applied_rules = apply_rules(facts, draft)
    settings = build_settings(nested(draft.usual), nested(draft.chosen))

    def fetch(role: str, name: str, reads: Literal["sentences", "pairs"]) -> Pretrained | None:
        try:
            return None if name == NONE else draft.downloads.network(name, reads)
        except ModelError as error:
            raise InputError(f"{role}: {error}.") from error

    starter = draft.downloads.starter if settings.starter else None
    encoder = fetch("encoder", settings.encoder, "sentences")
    backbones = {
        name: fetch(name, section.backbone, "pairs")
        for name, section in settings.of_cross_encoders().items()
    }
    _warn_of_flattering_networks(facts, settings, draft.chosen)

    preparation = Preparation()
    if starter:  # its rule on language would keep apart every pair that is not English
        preparation = starter.preparation if facts.is_english else Preparation(cleans=True)
    return Recipe(
        preset=preset,
        facts=facts,
        settings=settings,
        applied_rules=applied_rules,
        changed_settings={
            name: value for name, value in draft.chosen.items() if draft.usual.get(name) != value
        },
        vectors=vectors,
        seed=seed,
        starter=starter,
        preparation=preparation,
        sources=list_sources(settings, encoder, starter, backbones),
        word_encoder=encoder if settings.token_vector_dimensions else None,
        retriever=fetch("retriever", settings.retriever.backbone, "sentences"),
        not_downloaded=draft.not_downloaded,
    )


def list_sources(
    settings: Settings,
    encoder: Pretrained | None,
    starter: ModelParts | None,
    backbones: dict[str, Pretrained | None],
) -> list[ColumnSource]:
    """Return a new model's sources, in the order of its columns."""
    sources: list[ColumnSource] = [TextFeatures()]
    if encoder and settings.encoder_features:
        # With the starter, use float32: 16-bit scores vary with the batch.
        sources.append(EncoderFeatures("encoder", encoder, half_on_card=not starter))
    if starter:
        sources += starter.sources.listed
    for name, model_settings in settings.of_models().items():
        if not BASE_MODELS[name].is_pretrained:
            sources.append(WordModel(name, architecture=name, settings=model_settings))
    for name, section in settings.of_cross_encoders().items():
        sources.append(
            CrossEncoder(
                name,
                architecture="transformer",
                settings=section.network(),
                backbone=backbones[name],
            )
        )
    return sources


def _warn_of_flattering_networks(facts: Facts, settings: Settings, chosen: SettingsDict) -> None:
    if settings.starter and facts.is_quoras:
        warn("The starter's encoder has seen Quora's labels, so it flatters the scores on them.")
    warn_if_it_has_seen_quora(chosen.get("encoder", NONE))
    for section in settings.of_cross_encoders().values():
        warn_if_it_has_seen_quora(section.backbone)
