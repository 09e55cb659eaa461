"""Settings: the defaults, then a preset fitted to the number of rows, then the user's file."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from functools import reduce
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

Layer = dict[str, Any]

# From this many rows, a preset applies as it is written.
FULL_ROWS = 200_000
WORK_SETTINGS = ("folds", "epochs", "units", "rounds", "leaves", "depth")
HIGHEST_BOOSTER_RATE = 0.2
FOLLOW_THE_FILE = (
    "shortcut",
    "gate.",
    "transformer.frozen_share",
    "transformer.question_marks",
    "transformer.bfloat16_on_cpu",
)


class CrossEncoderSection(transformer.Settings):
    folds: int = Field(2, ge=2, le=50)  # as `transformer_folds`
    average: bool = True  # as `average_transformers`

    def network(self) -> transformer.Settings:
        return transformer.Settings(**self.model_dump(exclude={"folds", "average"}))


class Settings(StrictSettings):
    """Besides these, there is one section for each base model."""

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
    transformer_folds: int = Field(50, ge=2, le=50)
    average_transformers: bool = False
    cross_encoders: dict[str, CrossEncoderSection] = {}  # besides `transformer`
    tune_share: float = Field(1.0, gt=0, le=1)
    tune_seconds: PositiveFloat = 60.0
    encoder: str = "auto"
    starter: bool | Literal["auto"] = "auto"
    always_encode: bool = False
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
        usual = self.of_models().get("transformer")
        if usual is None:
            return self.cross_encoders
        fitting = {"folds": self.transformer_folds, "average": self.average_transformers}
        return {
            "transformer": CrossEncoderSection.model_validate(usual.model_dump() | fitting)
        } | self.cross_encoders


_sections: dict[str, Any] = {
    name: (one.module.Settings, one.module.Settings()) for name, one in BASE_MODELS.items()
}
_AllSettings = create_model("_AllSettings", __base__=Settings, **_sections)


def read_config(path: Path | None) -> Layer:
    if path is None:
        return {}
    try:
        layer = _undotted(tomllib.loads(path.read_text("utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path}: not valid TOML in UTF-8: {error}") from error
    build_settings(layer, origin=str(path))
    return layer


def _undotted(layer: Mapping[str, Any]) -> Layer:
    """A key such as "gru.units" means the same as a `units` within `gru`."""
    values = flattened(dict(layer)).items()
    return merged(*(nested(str(name), _as_python(value)) for name, value in values))


def _as_python(value: Any) -> Any:
    """A parameter grid made with NumPy holds its own kinds of number."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def chosen_settings(
    config: str | PathLike[str] | Mapping[str, Any] | None, models: str | Iterable[str] | None
) -> Layer:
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


def preset_layer(preset: str, training_rows: int, file_rows: int | None = None) -> Layer:
    """Return the preset's settings as the rules for smaller sets change them.

    If the training rows are a sample of `file_rows`, only the sizes follow the sample.
    """
    if preset not in PRESETS:
        raise InputError(f"Unknown preset {preset!r}. Choose among {', '.join(PRESETS)}.")
    full = flattened(build_settings(PRESETS[preset]).model_dump())
    sizes = {int(rows): flattened(layer) for rows, layer in BY_ROWS.items()} | {FULL_ROWS: full}
    values = {}
    for name in full:
        known = {rows: layer[name] for rows, layer in sizes.items() if name in layer}
        if len(known) > 1:
            follows_file = file_rows and name.startswith(FOLLOW_THE_FILE)
            values[name] = _interpolated(known, (follows_file and file_rows) or training_rows)
    for name in [name for name in values if name.endswith(WORK_SETTINGS)]:
        if values[name] > full[name] and name.endswith("rounds"):  # fewer steps must be longer
            rate_name = name.removesuffix("rounds") + "learning_rate"
            rate = values[rate_name] * values[name] / full[name]
            values[rate_name] = float(f"{min(rate, HIGHEST_BOOSTER_RATE):.2g}")
        values[name] = min(values[name], full[name])
    return merged(PRESETS[preset], *(nested(name, value) for name, value in values.items()))


def _interpolated(known: dict[int, Any], rows: int) -> Any:
    """Interpolate on logarithmic scales, to two digits. A flag takes the nearest size's value."""
    values = list(known.values())
    place = np.interp(np.log(max(rows, 1)), np.log(list(known)), range(len(known)))
    below, share = divmod(float(place), 1)
    low, high = values[int(below)], values[int(np.ceil(place))]
    if low == high or isinstance(low, bool):
        return values[round(place)]
    value = low * (high / low) ** share if low and high else low + (high - low) * share
    value = float(f"{value:.2g}")
    return round(value) if isinstance(high, int) else value


def build_settings(*layers: Layer, origin: str = "settings") -> Settings:
    values = merged(_AllSettings().model_dump(), *layers)
    if isinstance(values["cross_encoders"], dict):  # each starts from `transformer`'s settings
        sections = dict.fromkeys(values["cross_encoders"], values["transformer"])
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


def merged(*layers: Layer) -> Layer:
    def merge(under: Any, over: Any) -> Any:
        if not (isinstance(under, dict) and isinstance(over, dict)):
            return over
        return under | {key: merge(under.get(key), value) for key, value in over.items()}

    return reduce(merge, layers, {})


def flattened(layer: Layer, prefix: str = "") -> Layer:
    """The same values under dotted names."""
    flat: Layer = {}
    for key, value in layer.items():
        flat |= (
            flattened(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {prefix + key: value}
        )
    return flat


def nested(dotted_name: str, value: Any) -> Layer:
    layer: Layer = reduce(lambda inner, key: {key: inner}, reversed(dotted_name.split(".")), value)
    return layer


def _read_presets() -> tuple[dict[str, Layer], ...]:
    tables = tomllib.loads(Path(__file__).with_name("presets.toml").read_text("utf-8"))
    by_rows, with_starter = tables.pop("rows"), tables.pop("starter")
    for name, layer in tables.items():
        tables[name] = merged(tables.get(layer.pop("extends", ""), {}), layer)
    return tables, by_rows, with_starter


PRESETS, BY_ROWS, WITH_STARTER = _read_presets()
