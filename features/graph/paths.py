"""Shortest paths between many pairs of nodes."""

import numpy as np

from competition.features.arrays import Array
from competition.features.compiled import compiled

MOST_STEPS = 4000  # edges followed for one pair, so that the time grows only with the pairs


@compiled()
def shortest_paths(
    offsets: Array, neighbours: Array, edges: Array, starts: Array, ends: Array
) -> tuple[Array, Array]:
    """Return each path's edges from start to end, as a ragged array. One too far to find is empty.

    The search spreads from both ends, a level at a time, until the two sides meet.
    """
    size = len(offsets) - 1
    last_search = np.full(size, -1)
    side_of = np.zeros(size, np.int64)
    parent, parent_edge = np.zeros(size, np.int64), np.zeros(size, np.int64)
    queues = np.empty((2, MOST_STEPS + 2), np.int64)
    found = [np.int64(0) for _ in range(0)]
    bounds = np.zeros(len(starts) + 1, np.int64)
    for pair in range(len(starts)):
        heads, tails = np.zeros(2, np.int64), np.ones(2, np.int64)
        for side, node in enumerate((starts[pair], ends[pair])):
            queues[side, 0] = node
            last_search[node] = pair
            side_of[node] = side
            parent[node] = -1
        steps = 0
        meeting_edge = -1
        meeting = np.zeros(2, np.int64)  # the node of each side where the two touch
        while meeting_edge < 0 and steps < MOST_STEPS and (heads < tails).all():
            side = int(np.argmin(tails - heads))
            level = queues[side, heads[side] : tails[side]]
            heads[side] = tails[side]
            for node in level:
                for place in range(offsets[node], offsets[node + 1]):
                    if meeting_edge >= 0 or steps == MOST_STEPS:
                        break
                    steps += 1
                    other = neighbours[place]
                    if last_search[other] != pair:
                        last_search[other] = pair
                        side_of[other] = side
                        parent[other] = node
                        parent_edge[other] = edges[place]
                        queues[side, tails[side]] = other
                        tails[side] += 1
                    elif side_of[other] != side:
                        meeting[side] = node
                        meeting[1 - side] = other
                        meeting_edge = edges[place]
        if meeting_edge >= 0:
            found.extend(_way_back(meeting[0], parent, parent_edge)[::-1])
            found.append(np.int64(meeting_edge))
            found.extend(_way_back(meeting[1], parent, parent_edge))
        bounds[pair + 1] = len(found)
    return np.array(found), bounds


@compiled()
def _way_back(node: int, parent: Array, parent_edge: Array) -> list[int]:
    way = []
    while parent[node] >= 0:
        way.append(parent_edge[node])
        node = parent[node]
    return way
