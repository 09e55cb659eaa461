"""The `model/` folder: safetensors, the boosters' own formats and JSON. Nothing in it is code."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file

from competition.cache import to_safetensors
from competition.errors import InputError
from competition.scorer import InputScorer
from competition.serving.manifest import damaged, read_manifest, write_manifest
from features import text
from features.lexicon import Lexicon
from models.boosters import BOOSTERS
from models.registry import BASE_MODELS
from models.stack import Stack

FORMAT = 1


def save_model(folder: Path, scorer: InputScorer, stack: Stack) -> None:
    folder.mkdir()
    (folder / "lexicon.safetensors").write_bytes(to_safetensors(scorer.lexicon.arrays))
    for name, fits in scorer.fits.items():
        for number, weights in enumerate(fits):
            (folder / f"{name}-{number}.safetensors").write_bytes(to_safetensors(weights))
    for name, booster in stack.boosters.items():
        (folder / f"{name}{booster.SUFFIX}").write_bytes(booster.model)
    base_models = {
        name: {"fits": len(fits), "settings": scorer.settings[name].model_dump()}
        for name, fits in scorer.fits.items()
    }
    content = {"inputs": stack.inputs, "weights": stack.weights, "base_models": base_models}
    write_manifest(folder, "model", FORMAT, content)


def load_model(folder: Path, device: str, threads: int) -> tuple[InputScorer, Stack]:
    manifest = read_manifest(folder, "model", FORMAT)
    try:
        base = manifest["base_models"]
        unknown = (set(manifest["inputs"]) | set(base)) - {*text.NAMES, *BASE_MODELS}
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
            name: booster((folder / f"{name}{booster.SUFFIX}").read_bytes(), threads)
            for name, booster in BOOSTERS.items()
        }
        stack = Stack(manifest["inputs"], boosters, manifest["weights"])
        return InputScorer(lexicon, settings, fits, device), stack
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise damaged(folder, "model") from error
