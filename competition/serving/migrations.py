"""Describes an older model in today's terms. Its files and its scores stay."""

from typing import Any

from competition.cleaning.preparation import english_words
from competition.columns.starter import COSINE, ENTAILMENT_INPUTS
from competition.runtime.array_files import from_safetensors, to_safetensors
from competition.serving.manifest import Files

Manifest = dict[str, Any]
SEEN = "seen.safetensors"
UNUSED_FIELDS = "most_fits", "is_averaged"  # up to 0.6, these told how a cross-encoder was trained
STARTERS_FILES = "starter-encoder.safetensors", "entailment.safetensors"


def upgraded(old: Manifest, files: Files) -> tuple[Manifest, Files]:
    """Format 1 has no encoders, shortcut, weights for search or scores. Format 2 has no gate,
    starter or hashes of its training pairs. Format 3 has no preparation or origin.
    """
    if old["format"] >= 4:
        sources = [
            {name: value for name, value in source.items() if name not in UNUSED_FIELDS}
            for source in old["sources"]
        ]
        return old | {"sources": sources}, files
    is_starter = old["inputs"] == [COSINE, *ENTAILMENT_INPUTS]
    known_words = None
    if is_starter:  # it has always kept other languages apart
        words = english_words(*(from_safetensors(files[name]) for name in STARTERS_FILES))
        files = files | {"english-words": to_safetensors({"values": words})}
        known_words = {"file": "english-words", "array": "values"}
    retriever = None
    if old.get("retriever"):
        file = "retriever.safetensors" if "retriever.safetensors" in files else STARTERS_FILES[0]
        retriever = {"file": file, "network": old["retriever"]}
    text_features = [] if is_starter else [{"kind": "text", "name": "features"}]
    new: Manifest = {
        "preparation": {"cleans": False, "english_words": known_words, "overruled": []},
        "sources": text_features + _networks(old),
        "lexicon": {"file": "lexicon.safetensors"},
        "retriever": retriever,
        "origin": {
            "data": "starter" if is_starter else "unknown",
            "from_starter": bool(old.get("starter")),
            "seen": {"file": SEEN, "array": "hashes"} if SEEN in files else None,
        },
    }
    return {"shortcut": 0, "gate": {}, "search": {}, "scores": {}} | old | new, files


def _networks(old: Manifest) -> list[Manifest]:
    sources: list[Manifest] = []
    if old.get("encoder"):
        network = {"file": "encoder.safetensors", "network": old["encoder"]}
        sources.append({"kind": "encoder", "name": "encoder", "network": network})
    if starter := old.get("starter"):
        encoder, entailment = (
            {"network": {"file": file, "network": starter[role]}, "cuts_openings": True}
            for file, role in zip(STARTERS_FILES, ("encoder", "entailment"), strict=True)
        )
        sources += [
            {"kind": "cosine", "name": "starter-encoder"} | encoder,
            {"kind": "entailment", "name": "entailment", "coefficients": starter} | entailment,
        ]
    for name, model in old["base_models"].items():
        sources.append(
            {
                "kind": "cross_encoder" if name == "transformer" else "quick_model",
                "name": name,
                "architecture": name,
                "settings": model["settings"],
                "fits": [{"file": f"{name}-{fit}.safetensors"} for fit in range(model["fits"])],
            }
        )
    return sources
