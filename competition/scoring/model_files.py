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
from competition.scoring.preparation import Preparation
from competition.scoring.scorer import BaseScorer
from competition.scoring.search_profile import SearchProfile
from competition.scoring.seen import are_quoras
from competition.scoring.starter import INPUTS, Starter

Scores = dict[str, dict[str, Any]]
ModelParts = tuple[BaseScorer, Stack, Scores, SearchProfile, Array | None, Preparation]


def model_files(
    scorer: BaseScorer,
    stack: Stack,
    scores: Scores,
    search_profile: SearchProfile,
    seen: Array | None,
    preparation: Preparation,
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
        if search_profile.retriever and scorer.shares_encoder(search_profile.retriever.weights):
            del arrays["retriever"]
    if seen is not None:
        arrays["seen"] = {"hashes": seen}
    if preparation.english_words is not None:
        arrays["english-words"] = {"hashes": preparation.english_words}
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
    content["preparation"] = {"cleans": preparation.cleans, "overruled": preparation.overruled}
    content["quora"] = seen is not None and are_quoras(seen)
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
        starter = _starter(files, manifest)
        encoder, retriever = (
            _pretrained(files, manifest, role, starter) for role in ("encoder", "retriever")
        )
        scorer = BaseScorer(
            lexicon=lexicon,
            settings=settings,
            fits=fits,
            device=device,
            encoder=encoder,
            shortcut=manifest.get("shortcut", 0),
            gate=Gate(**manifest.get("gate", {})),
            starter=starter,
        )
        seen, english_words = (
            from_safetensors(files[name])["hashes"] if name in files else None
            for name in ("seen.safetensors", "english-words.safetensors")
        )
        if starter and manifest["format"] < 4 and stack.inputs == list(INPUTS):
            english_words = starter.english_words()
        way = manifest.get("preparation", {"cleans": False, "overruled": ()})
        preparation = Preparation(way["cleans"], english_words, tuple(way["overruled"]))
        search_profile = SearchProfile(retriever, manifest.get("search", {}))
        return scorer, stack, manifest.get("scores", {}), search_profile, seen, preparation
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise damaged(folder, "model") from error


def _pretrained(
    files: Files, manifest: dict[str, Any], role: str, starter: Starter | None
) -> Pretrained | None:
    if not manifest.get(role):
        return None
    if starter and f"{role}.safetensors" not in files:  # the starter's encoder is stored once
        return Pretrained(manifest[role], starter.encoder)
    return Pretrained(manifest[role], from_safetensors(files[f"{role}.safetensors"]))


def _starter(files: Files, manifest: dict[str, Any]) -> Starter | None:
    if not manifest.get("starter"):
        return None
    parts = (files[f"{name}.safetensors"] for name in ("starter-encoder", "entailment"))
    coefficients = manifest["starter"] | ({"cuts_openings": True} if manifest["format"] < 4 else {})
    return Starter(coefficients, *map(from_safetensors, parts))


def _stemmer() -> str:
    return ".".join(metadata.version("pystemmer").split(".")[:2])
