"""The `model/` folder: safetensors, the boosters' own formats and JSON. Nothing in it is code."""

import json
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError

from competition.cleaning.preparation import Preparation
from competition.columns.catalogue import SOURCES
from competition.columns.sources import Sources
from competition.errors import InputError
from competition.features.lexicon import Lexicon
from competition.models.interface import StrictSettings
from competition.models.pretrained.network import Pretrained
from competition.models.registry import BASE_MODELS
from competition.models.stacking.gate import Gate, GateSettings
from competition.models.stacking.stack import MEMBERS, Stack
from competition.runtime.array_files import from_safetensors, to_safetensors
from competition.runtime.log import warn
from competition.serving.manifest import WEIGHTS, Files, damaged, with_manifest
from competition.serving.migrations import upgraded
from competition.serving.origin import Origin
from competition.serving.search_profile import SearchProfile

Scores = dict[str, dict[str, Any]]


class ModelParts(NamedTuple):
    """All that a model is, in the order in which a pair meets it."""

    preparation: Preparation
    sources: Sources
    stack: Stack
    search_profile: SearchProfile
    origin: Origin
    scores: Scores = {}  # cross-validated, for each base model and `text_stack`
    training_rate: float | None = None  # of duplicates; models of version 0.5 and before lack it


def model_files(parts: ModelParts) -> Files:
    preparation, sources, stack, profile, origin, scores, training_rate = parts
    packer = _Packer()
    kinds = {kind: name for name, kind in SOURCES.items()}
    manifest = {
        "preparation": packer.pack(vars(preparation), "english-words"),
        "sources": [
            {"kind": kinds[type(source)]} | packer.pack(source.stored_fields(), source.name)
            for source in sources.listed
        ],
        "shortcut": sources.gate.shortcut,
        "gate": sources.gate.settings.model_dump(),
        "lexicon": packer.pack(sources.lexicon and sources.lexicon.arrays, "lexicon"),
        "inputs": stack.inputs,
        "weights": stack.weights,
        "retriever": packer.pack(profile.retriever, "retriever"),
        "search": profile.learned,
        "origin": packer.pack(origin._asdict(), "seen"),
        "scores": scores,
        "training_rate": training_rate,
        "stemmer": _stemmer(),
    }
    members = {name + member.SUFFIX: member.model for name, member in stack.members.items()}
    return with_manifest("model", manifest, packer.files | members)


def read_model(files: Files, folder: Path) -> ModelParts:
    stored = json.loads(files["model.json"])
    if stored.get("stemmer", _stemmer()) != _stemmer():
        warn(
            f"{folder}: this model was trained with PyStemmer {stored['stemmer']}, which may "
            f"stem words unlike {_stemmer()}. Install that version, or train again."
        )
    try:
        manifest, files = upgraded(stored, files)
        unpack = _Unpacker(files).unpack
        described = unpack(manifest["sources"])
        named = {one["kind"] for one in described} | {one.get("architecture") for one in described}
        _require_known(named - {*SOURCES, *BASE_MODELS, None}, folder)
        listed = [SOURCES[fields.pop("kind")].restored(fields) for fields in described]
        offered = {feature.name for source in listed for feature in source.features}
        _require_known(set(manifest["inputs"]) - offered, folder)

        gate = Gate(manifest["shortcut"], GateSettings(**manifest["gate"]))
        lexicon = manifest["lexicon"] and Lexicon(unpack(manifest["lexicon"]))
        members = {
            name: MEMBERS[name](files[name + MEMBERS[name].SUFFIX]) for name in manifest["weights"]
        }
        return ModelParts(
            Preparation(**unpack(manifest["preparation"])),
            Sources(listed, gate, lexicon),
            Stack(manifest["inputs"], members, manifest["weights"]),
            SearchProfile(unpack(manifest["retriever"]), manifest["search"]),
            Origin(**unpack(manifest["origin"])),
            manifest["scores"],
            manifest.get("training_rate"),
        )
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise damaged(folder, "model") from error


def _require_known(unknown: set[str], folder: Path) -> None:
    if unknown:
        raise InputError(
            f"{folder}: this model uses {min(unknown)}, which this version lacks. Upgrade the "
            "package."
        )


class _Packer:
    """Turns values into JSON, and moves their arrays into files that the JSON names."""

    def __init__(self) -> None:
        self.files: Files = {}
        self._networks: dict[Pretrained, dict[str, str]] = {}  # one with two roles is stored once

    def pack(self, value: Any, name: str) -> Any:
        if isinstance(value, Pretrained):
            if value not in self._networks:
                self._networks[value] = self.pack(value.weights, name) | {"network": value.name}
            return self._networks[value]
        if isinstance(value, np.ndarray):
            return self.pack({"values": value}, name) | {"array": "values"}
        if isinstance(value, StrictSettings):
            return value.model_dump()
        if isinstance(value, list | tuple):
            return [self.pack(one, f"{name}-{number}") for number, one in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if not value or not all(isinstance(one, np.ndarray) for one in value.values()):
            return {key: self.pack(one, name) for key, one in value.items()}
        while name + WEIGHTS in self.files:
            name += "+"
        self.files[name + WEIGHTS] = to_safetensors(value)
        return {"file": name + WEIGHTS}


class _Unpacker:
    def __init__(self, files: Files) -> None:
        self.files = files
        self._networks: dict[str, Pretrained] = {}

    def unpack(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.unpack(one) for one in value]
        if not isinstance(value, dict):
            return value
        if "file" not in value:
            return {key: self.unpack(one) for key, one in value.items()}
        file = value["file"]
        if "network" in value:
            if file not in self._networks:
                self._networks[file] = Pretrained(value["network"], self.unpack({"file": file}))
            return self._networks[file]
        arrays = from_safetensors(self.files[file])
        return arrays[value["array"]] if "array" in value else arrays


def _stemmer() -> str:
    return ".".join(metadata.version("pystemmer").split(".")[:2])
