"""Loops over each pair's common neighbours."""

import numpy as np

from competition.features.arrays import Array
from competition.features.compiled import compiled

# Finding the largest clique is NP-hard. Past these bounds the result is a lower bound.
CLIQUE_CANDIDATES = 62
CLIQUE_STEPS = 2000


@compiled()
def _common_slots(offsets: Array, neighbours: Array, u: int, v: int) -> Array:
    """Where each common neighbour stands in `neighbours`, as [u's place or v's, neighbour].

    The cost follows the smaller degree, so a hub is no slower than its partner.
    """
    if offsets[u + 1] - offsets[u] > offsets[v + 1] - offsets[v]:
        u, v = v, u
    slots = np.empty((2, offsets[u + 1] - offsets[u] if u != v else 0), np.int64)
    found = 0
    place = offsets[v]
    end = offsets[v + 1]
    for slot in range(offsets[u], offsets[u] + slots.shape[1]):
        if place < end and neighbours[place] < neighbours[slot]:
            place += np.searchsorted(neighbours[place:end], neighbours[slot])
        if place < end and neighbours[place] == neighbours[slot]:
            slots[0, found] = slot
            slots[1, found] = place
            found += 1
            place += 1
    return slots[:, :found]


@compiled()
def weigh_paths(
    start: int,
    stop: int,
    offsets: Array,
    neighbours: Array,
    edges: Array,
    weights: Array,
    first: Array,
    second: Array,
    out: Array,
) -> None:
    for pair in range(start, stop):
        slots = _common_slots(offsets, neighbours, first[pair], second[pair])
        count = slots.shape[1]
        total = best = gaps = widest = neither = 0.0
        for path in range(count):
            one, other = weights[edges[slots[0, path]]], weights[edges[slots[1, path]]]
            total += one * other
            best = max(best, one * other)
            gaps += abs(one - other)
            widest = max(widest, abs(one - other))
            neither += (1 - one) * (1 - other)
        if count:
            summary = (total, total / count, best, gaps / count, widest, neither / count)
            for field, value in enumerate(summary):
                out[field, pair] = value


@compiled()
def count_triangles(
    start: int,
    stop: int,
    offsets: Array,
    neighbours: Array,
    first: Array,
    second: Array,
    out: Array,
) -> None:
    for pair in range(start, stop):
        slots = _common_slots(offsets, neighbours, first[pair], second[pair])
        adamic_adar = 0.0
        for slot in slots[0]:
            adamic_adar += 1 / np.log(offsets[neighbours[slot] + 1] - offsets[neighbours[slot]])
        out[0, pair] = slots.shape[1]
        out[1, pair] = adamic_adar
        out[2, pair] = 2 + _largest_clique(offsets, neighbours, slots[0])


@compiled()
def _largest_clique(offsets: Array, neighbours: Array, slots: Array) -> int:
    """Branch and bound over the nodes at `slots`, with sets of nodes as bits."""
    nodes = neighbours[slots[:CLIQUE_CANDIDATES]]
    if len(nodes) < 2:
        return len(nodes)
    linked = np.zeros(len(nodes), np.int64)  # to the later nodes only: each clique is met once
    for i, node in enumerate(nodes):
        place = offsets[node]
        end = offsets[node + 1]
        for j in range(i + 1, len(nodes)):
            if place < end and neighbours[place] < nodes[j]:
                place += np.searchsorted(neighbours[place:end], nodes[j])
            if place < end and neighbours[place] == nodes[j]:
                linked[i] |= 1 << j
                place += 1

    candidates = np.zeros(len(nodes) + 1, np.int64)  # for each size of the growing clique
    candidates[0] = (1 << len(nodes)) - 1
    size = best = 0
    for _ in range(CLIQUE_STEPS):
        if size + _bit_count(candidates[size]) > best:
            lowest = candidates[size] & -candidates[size]
            candidates[size] ^= lowest
            candidates[size + 1] = candidates[size] & linked[_bit_count(lowest - 1)]
            size += 1
            best = max(best, size)
        elif size:
            size -= 1
        else:
            break
    return best


@compiled()
def _bit_count(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count
