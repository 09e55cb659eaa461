"""The `model/` folder: safetensors, the boosters' own formats and JSON. Nothing in it is code."""

from importlib import metadata
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file

from competition.errors import InputError
from competition.features import text
from competition.features.lexicon import Lexicon
from competition.models import encoder
from competition.models.registry import BASE_MODELS
from competition.models.stack import MEMBERS, Stack
from competition.runtime.cache import to_safetensors
from competition.runtime.terminal import warn
from competition.serving.encoders import Pretrained
from competition.serving.manifest import damaged, read_manifest, write_manifest
from competition.serving.retrieval import Retrieval
from competition.serving.scorer import InputScorer

FORMAT = 2


Scores = dict[str, dict[str, Any]]


def write_model(
    folder: Path, scorer: InputScorer, stack: Stack, scores: Scores, retrieval: Retrieval
) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "lexicon.safetensors").write_bytes(to_safetensors(scorer.lexicon.arrays))
    for name, fits in scorer.fits.items():
        for number, weights in enumerate(fits):
            (folder / f"{name}-{number}.safetensors").write_bytes(to_safetensors(weights))
    for name, booster in stack.boosters.items():
        (folder / f"{name}{booster.SUFFIX}").write_bytes(booster.model)
    encoders = {"encoder": scorer.encoder, "retriever": retrieval.retriever}
    for role, chosen in encoders.items():
        if chosen:
            (folder / f"{role}.safetensors").write_bytes(to_safetensors(chosen.weights))
    base_models = {
        name: {"fits": len(fits), "settings": scorer.settings[name].model_dump()}
        for name, fits in scorer.fits.items()
    }
    content: dict[str, Any] = {
        "inputs": stack.inputs,
        "weights": stack.weights,
        "base_models": base_models,
    }
    content |= {role: chosen and chosen.name for role, chosen in encoders.items()}
    content |= {"search": retrieval.learned, "shortcut": scorer.shortcut}
    write_manifest(folder, "model", FORMAT, content | {"scores": scores, "stemmer": _stemmer()})


def read_model(folder: Path, device: str) -> tuple[InputScorer, Stack, Scores, Retrieval]:
    manifest = read_manifest(folder, "model", FORMAT)
    if manifest.get("stemmer", _stemmer()) != _stemmer():
        warn(
            f"{folder}: this model was trained with PyStemmer {manifest['stemmer']}, which may "
            f"stem words unlike {_stemmer()}. Install that version, or train again."
        )
    try:
        base = manifest["base_models"]
        unknown = (set(manifest["inputs"]) | set(base)) - {
            *text.NAMES,
            *encoder.MEANINGS,
            *BASE_MODELS,
        }
        if unknown:
            raise InputError(
                f"{folder}: this model uses {min(unknown)}, which this version lacks. Upgrade the "
                "package."
            )
        settings = {name: BASE_MODELS[name].Settings(**base[name]["settings"]) for name in base}
        fits = {
            name: [load_file(folder / f"{name}-{n}.safetensors") for n in range(base[name]["fits"])]
            for name in base
        }
        lexicon = Lexicon(load_file(folder / "lexicon.safetensors"))
        boosters = {
            name: MEMBERS[name]((folder / f"{name}{MEMBERS[name].SUFFIX}").read_bytes())
            for name in manifest["weights"]
        }
        stack = Stack(manifest["inputs"], boosters, manifest["weights"])
        # Format 1 has no encoders, shortcut, weights for search or scores.
        chosen, shortcut = _pretrained(folder, manifest, "encoder"), manifest.get("shortcut", 0)
        scorer = InputScorer(lexicon, settings, fits, device, chosen, shortcut)
        retrieval = Retrieval(
            _pretrained(folder, manifest, "retriever"), manifest.get("search", {})
        )
        return scorer, stack, manifest.get("scores", {}), retrieval
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise damaged(folder, "model") from error


def _pretrained(folder: Path, manifest: dict[str, Any], role: str) -> Pretrained | None:
    if not manifest.get(role):
        return None
    return Pretrained(
        manifest[role], dict(sorted(load_file(folder / f"{role}.safetensors").items()))
    )


def _stemmer() -> str:
    return ".".join(metadata.version("pystemmer").split(".")[:2])
