"""Features of the question graph: which questions were paired with which."""

from competition.features.graph import direction, known, predicted, structure, wording

FAMILIES = {
    "structure": structure,
    "predicted": predicted,
    "wording": wording,
    "known": known,
    "direction": direction,
}
