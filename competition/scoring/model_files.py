"""The `model/` folder: safetensors, the boosters' own formats and JSON. Nothing in it is code."""

import json
from importlib import metadata
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from competition.errors import InputError
from competition.features.arrays import Array
from competition.features.lexicon import Lexicon
from competition.models.registry import BASE_MODELS
from competition.models.stacking.gate import Gate
from competition.models.stacking.stack import MEMBERS, Stack
from competition.runtime.array_files import from_safetensors, to_safetensors
from competition.runtime.log import warn
from competition.scoring.catalogue import MEANINGS
from competition.scoring.encoders import Pretrained
from competition.scoring.manifest import Files, damaged, with_manifest
from competition.scoring.scorer import BaseScorer
from competition.scoring.search_profile import SearchProfile
from competition.scoring.starter import Starter

Scores = dict[str, dict[str, Any]]
ModelParts = tuple[BaseScorer, Stack, Scores, SearchProfile, Array | None]


def model_files(
    scorer: BaseScorer,
    stack: Stack,
    scores: Scores,
    search_profile: SearchProfile,
    seen: Array | None,
) -> Files:
    arrays = {"lexicon": scorer.lexicon.arrays}
    for name, fits in scorer.fits.items():
        arrays |= {f"{name}-{number}": weights for number, weights in enumerate(fits)}
    encoders = {"encoder": scorer.encoder, "retriever": search_profile.retriever}
    arrays |= {role: chosen.weights for role, chosen in encoders.items() if chosen}
    if scorer.starter:
        arrays |= {
            "starter-encoder": scorer.starter.encoder,
            "entailment": scorer.starter.entailment,
        }
        if search_profile.retriever and scorer.shares_encoder(search_profile.retriever.name):
            del arrays["retriever"]
    if seen is not None:
        arrays["seen"] = {"hashes": seen}
    files = {f"{name}.safetensors": to_safetensors(one) for name, one in arrays.items()}
    files |= {name + booster.SUFFIX: booster.model for name, booster in stack.boosters.items()}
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
    content |= {"search": search_profile.learned, "shortcut": scorer.shortcut}
    content["starter"] = scorer.starter and scorer.starter.coefficients
    content["gate"] = scorer.gate.model_dump()
    return with_manifest("model", content | {"scores": scores, "stemmer": _stemmer()}, files)


def read_model(files: Files, folder: Path, device: str) -> ModelParts:
    manifest = json.loads(files["model.json"])
    if manifest.get("stemmer", _stemmer()) != _stemmer():
        warn(
            f"{folder}: this model was trained with PyStemmer {manifest['stemmer']}, which may "
            f"stem words unlike {_stemmer()}. Install that version, or train again."
        )
    try:
        base = manifest["base_models"]
        unknown = (set(manifest["inputs"]) | set(base)) - {*MEANINGS, *BASE_MODELS}
        if unknown:
            raise InputError(
                f"{folder}: this model uses {min(unknown)}, which this version lacks. Upgrade the "
                "package."
            )
        settings = {
            name: BASE_MODELS[name].module.Settings(**base[name]["settings"]) for name in base
        }
        fits = {
            name: [
                from_safetensors(files[f"{name}-{n}.safetensors"])
                for n in range(base[name]["fits"])
            ]
            for name in base
        }
        lexicon = Lexicon(from_safetensors(files["lexicon.safetensors"]))
        boosters = {
            name: MEMBERS[name](files[name + MEMBERS[name].SUFFIX]) for name in manifest["weights"]
        }
        stack = Stack(manifest["inputs"], boosters, manifest["weights"])
        # Format 1 has no encoders, shortcut, weights for search or scores. Format 2 has no gate,
        # starter or record of its training pairs.
        encoder, retriever = (
            _pretrained(files, manifest, role) for role in ("encoder", "retriever")
        )
        scorer = BaseScorer(
            lexicon=lexicon,
            settings=settings,
            fits=fits,
            device=device,
            encoder=encoder,
            shortcut=manifest.get("shortcut", 0),
            gate=Gate(**manifest.get("gate", {})),
            starter=_starter(files, manifest),
        )
        seen = (
            from_safetensors(files["seen.safetensors"])["hashes"]
            if "seen.safetensors" in files
            else None
        )
        search_profile = SearchProfile(retriever, manifest.get("search", {}))
        return scorer, stack, manifest.get("scores", {}), search_profile, seen
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise damaged(folder, "model") from error


def _pretrained(files: Files, manifest: dict[str, Any], role: str) -> Pretrained | None:
    if not manifest.get(role):
        return None
    # A retriever that is the starter's own encoder is stored once.
    content = files.get(f"{role}.safetensors") or files["starter-encoder.safetensors"]
    return Pretrained(manifest[role], from_safetensors(content))


def _starter(files: Files, manifest: dict[str, Any]) -> Starter | None:
    if not manifest.get("starter"):
        return None
    parts = (files[f"{name}.safetensors"] for name in ("starter-encoder", "entailment"))
    return Starter(manifest["starter"], *map(from_safetensors, parts))


def _stemmer() -> str:
    return ".".join(metadata.version("pystemmer").split(".")[:2])
