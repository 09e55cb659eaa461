"""Every setting with its default, the presets, and reading the user's own settings."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    create_model,
)

from competition.errors import InputError
from competition.models.base import transformer
from competition.models.interface import StrictSettings
from competition.models.pretrained.retriever import Settings as RetrieverSettings
from competition.models.registry import BASE_MODELS
from competition.models.stacking.boosters import LightGBM
from competition.models.stacking.gate import GateSettings
from competition.models.stacking.stack import StackSettings
from competition.nested_settings import SettingsDict, flattened, merged, nested, with_current_names


class CrossEncoderSection(transformer.Settings):
    """`[transformer]`, or a further one in `[cross_encoders.NAME]`."""

    folds: int = Field(50, ge=2, le=50)  # the most fits, each of which may hold out several folds
    average: bool = False  # score new pairs with the mean of the fits' weights
    refit: bool = False  # or with one fit, trained on with the pairs that it held out

    def network(self) -> transformer.Settings:
        return transformer.Settings(**self.model_dump(exclude={"folds", "average", "refit"}))


# Its other settings start as `transformer`'s.
FURTHER_CROSS_ENCODER = {"folds": 2, "average": True, "refit": False}


class Settings(StrictSettings):
    """Besides these, there is one section for each word model."""

    models: list[str] = ["gru", "attention", "ngram"]
    folds: int = Field(5, ge=2, le=50)
    fold_grouping: Literal["auto", "rows", "questions"] = "auto"
    fold_seed: NonNegativeInt = 0
    drop: list[str] = []
    seeds: PositiveInt = 1
    graph: bool = True
    own_vector_dimensions: NonNegativeInt = 64
    token_vector_dimensions: NonNegativeInt = 128
    chunk_rows: PositiveInt = 25_000
    shortcut: float = Field(0.03, ge=0, lt=0.5)
    gate: GateSettings = GateSettings()
    transformer_min_rows: NonNegativeInt = 0
    transformer: CrossEncoderSection = CrossEncoderSection()
    cross_encoders: dict[str, CrossEncoderSection] = {}  # besides `transformer`
    tune_share: float = Field(1.0, gt=0, le=1)
    tune_seconds: PositiveFloat = 60.0
    encoder: str = "auto"
    starter: bool | Literal["auto"] = "auto"
    encoder_features: bool | Literal["auto"] = "auto"
    retriever: RetrieverSettings = RetrieverSettings()
    search_queries: NonNegativeInt = 600
    text_stack: StackSettings = StackSettings()
    final_stack: StackSettings = StackSettings(
        lightgbm=LightGBM.Settings(rounds=400, learning_rate=0.04, leaves=100)
    )

    def of_models(self) -> dict[str, StrictSettings]:
        """The chosen base models' settings, in the order of their table."""
        return {name: getattr(self, name) for name in BASE_MODELS if name in self.models}

    def of_cross_encoders(self) -> dict[str, CrossEncoderSection]:
        """`transformer`, if it is chosen, and then the user's further ones."""
        usual = {"transformer": self.transformer} if "transformer" in self.models else {}
        return usual | self.cross_encoders


_sections: dict[str, Any] = {
    name: (one.module.Settings, one.module.Settings())
    for name, one in BASE_MODELS.items()
    if not one.is_pretrained
}
_AllSettings = create_model("_AllSettings", __base__=Settings, **_sections)


def read_config(path: Path | None) -> SettingsDict:
    if path is None:
        return {}
    try:
        layer = _undotted(tomllib.loads(path.read_text("utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path}: not valid TOML in UTF-8: {error}") from error
    build_settings(layer, origin=str(path))
    return layer


def _undotted(layer: Mapping[str, Any]) -> SettingsDict:
    """A key such as "gru.units" means the same as a `units` within `gru`."""
    flat = {name: _as_python(value) for name, value in flattened(dict(layer)).items()}
    return nested(with_current_names(flat))


def _as_python(value: Any) -> Any:
    """A parameter grid made with NumPy holds its own kinds of number."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def chosen_settings(
    config: str | PathLike[str] | Mapping[str, Any] | None, models: str | Iterable[str] | None
) -> SettingsDict:
    """The user's own layer, checked: a file or a mapping, and then a list of base models."""
    if isinstance(config, Mapping):
        layer = _undotted(config)
        build_settings(layer, origin="config")
    else:
        layer = read_config(None if config is None else Path(config))
    if models is not None:
        names = models.split(",") if isinstance(models, str) else models
        layer["models"] = [name.strip() for name in names if name.strip()]
        build_settings(layer, origin="--models")
    return layer


def build_settings(*layers: SettingsDict, origin: str = "settings") -> Settings:
    values = merged(_AllSettings().model_dump(), *layers)
    if isinstance(values["cross_encoders"], dict):
        start = merged(values["transformer"], FURTHER_CROSS_ENCODER)
        sections = dict.fromkeys(values["cross_encoders"], start)
        values["cross_encoders"] = merged(sections, values["cross_encoders"])
    try:
        settings = _AllSettings.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] != "extra_forbidden":
            raise InputError(
                f"{origin}: {name} = {problem['input']!r}: {problem['msg']}."
            ) from error
        close = difflib.get_close_matches(name, flattened(_AllSettings().model_dump()), 1)
        hint = f"Did you mean {close[0]}?" if close else "See docs/settings.md."
        raise InputError(f"{origin}: unknown setting {name}. {hint}") from error
    for name in settings.models:
        if name not in (*BASE_MODELS, *settings.cross_encoders):
            raise InputError(
                f"{origin}: unknown model {name!r}. Choose among {', '.join(BASE_MODELS)}."
            )
    return settings


def _read_presets() -> dict[str, SettingsDict]:
    tables = tomllib.loads(Path(__file__).with_name("presets.toml").read_text("utf-8"))
    for name, layer in tables.items():
        tables[name] = merged(tables.get(layer.pop("extends", ""), {}), layer)
    return tables


PRESETS = _read_presets()
