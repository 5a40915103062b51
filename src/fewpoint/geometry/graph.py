"""A weighted neighbor graph over points, and its segments (Felzenszwalb and Huttenlocher 2004).

An edge's cost grows with the angle between the normals, the distance from the tangent plane, the edge's length, the
difference in attributes, and a step up from the ground. Costs are quantized to a byte, so that a counting
sort orders the edges.
"""

from collections.abc import Sequence

import numpy as np
from numpy import float32

from fewpoint.core.jit import inline_kernel, kernel

SEGMENT_SCALES = (2.0, 10.0)  # the paper's k at each level; a larger value gives larger segments
COST_STEPS_PER_UNIT = 32
NO_EDGE_COST = 255  # the quantized cost of an edge that connects nothing

_NORMAL_WEIGHT = float32(3.3)
_PLANE_DISTANCE_WEIGHT = float32(2)
_LENGTH_WEIGHT = float32(0.1)
_GROUND_WEIGHT = float32(4)  # between the ground and what lies a spacing or more above it

# Columns of `rows`, after x, y and z.
_ATTRIBUTE_COUNT = 4
_BRIGHTNESS, _RED_GREEN, _YELLOW_BLUE, _INTENSITY = range(3, 3 + _ATTRIBUTE_COUNT)
_FIRST_ATTRIBUTE = _BRIGHTNESS
_HEIGHT = 9  # optional: point spacings above the ground

# A packed edge is a uint64: 8 bits of quantized cost, 27 bits of source node, 27 bits of target node.
_NODE_BITS = 27
_NODE_MASK = (1 << _NODE_BITS) - 1
_SOURCE_SHIFT = _NODE_BITS
_COST_SHIFT = 2 * _NODE_BITS


@kernel
def _compute_edge_costs(
    rows: np.ndarray,
    normals: np.ndarray,
    neighbor_indices: np.ndarray,
    first_index: int,
    edge_targets: np.ndarray,
    edge_costs: np.ndarray,
) -> None:
    """Fill `edge_targets` and `edge_costs`. `NeighborGraph` has the layouts."""
    node_count, degree = neighbor_indices.shape

    # Scale each attribute by its mean squared difference along one edge per node, so that its contrast has no effect.
    attribute_weights = np.empty(_ATTRIBUTE_COUNT, float32)
    brightness = red_green = yellow_blue = intensity = 0.0
    for i in range(node_count):
        for slot in range(degree):
            neighbor = neighbor_indices[i, slot] - first_index
            edge_targets[i, slot] = neighbor if 0 <= neighbor < node_count else i
        j = edge_targets[i, degree // 2]
        brightness = brightness + (rows[j, _BRIGHTNESS] - rows[i, _BRIGHTNESS]) ** 2
        red_green = red_green + (rows[j, _RED_GREEN] - rows[i, _RED_GREEN]) ** 2
        yellow_blue = yellow_blue + (rows[j, _YELLOW_BLUE] - rows[i, _YELLOW_BLUE]) ** 2
        intensity = intensity + (rows[j, _INTENSITY] - rows[i, _INTENSITY]) ** 2
    varying_count = (brightness > 0) + (red_green > 0) + (yellow_blue > 0) + (intensity > 0)
    for attribute, sum_of_squares in enumerate((brightness, red_green, yellow_blue, intensity)):
        attribute_weights[attribute] = node_count / (sum_of_squares * varying_count) if sum_of_squares > 0 else 0.0

    # Low objects differ little from the ground in their normals, so the height separates them.
    ground_costs = np.empty(node_count, float32)
    for i in range(node_count):
        height = rows[i, _HEIGHT] if rows.shape[1] > _HEIGHT else float32(0)
        ground_costs[i] = min(max(height, float32(0)), float32(1)) * _GROUND_WEIGHT

    for i in range(node_count):
        normal_x, normal_y, normal_z = normals[i, 0], normals[i, 1], normals[i, 2]
        for slot in range(degree):
            j = edge_targets[i, slot]
            dx, dy, dz = rows[j, 0] - rows[i, 0], rows[j, 1] - rows[i, 1], rows[j, 2] - rows[i, 2]
            cosine = abs(normal_x * normals[j, 0] + normal_y * normals[j, 1] + normal_z * normals[j, 2])
            cost = (float32(1) - cosine) * _NORMAL_WEIGHT
            plane_cost = abs(dx * normal_x + dy * normal_y + dz * normal_z) * _PLANE_DISTANCE_WEIGHT
            cost += plane_cost + np.sqrt(dx * dx + dy * dy + dz * dz) * _LENGTH_WEIGHT
            for attribute in range(_ATTRIBUTE_COUNT):
                column = _FIRST_ATTRIBUTE + attribute
                cost += (rows[j, column] - rows[i, column]) ** 2 * attribute_weights[attribute]
            if ground_costs[j] != ground_costs[i]:
                cost += abs(ground_costs[j] - ground_costs[i])
            edge_costs[i, slot] = (
                NO_EDGE_COST if j == i else np.int32(min(cost * float32(COST_STEPS_PER_UNIT), float32(NO_EDGE_COST)))
            )


@inline_kernel
def _find_root(parents: np.ndarray, node: int) -> int:
    """Return the representative of `node` in a disjoint-set forest, with path halving."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _merge_segments(
    edge_targets: np.ndarray, edge_costs: np.ndarray, segment_scales: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (level_count, node_count). Each level continues from the last, over the edges that it rejected."""
    node_count, degree = edge_targets.shape
    cost_offsets = np.empty(NO_EDGE_COST + 2, np.uint32)
    edges = np.empty(edge_targets.size, np.uint64)
    parents = np.empty(node_count, np.uint32)
    sizes = np.empty(node_count, float32)
    internal_costs = np.empty(node_count, float32)  # the largest cost in each segment's spanning tree

    # Sort the edges by cost, with a counting sort.
    for quantized_cost in range(NO_EDGE_COST + 2):
        cost_offsets[quantized_cost] = 0
    for i in range(node_count):
        parents[i], sizes[i], internal_costs[i] = i, 1, 0
        for slot in range(degree):
            cost_offsets[edge_costs[i, slot] + 1] += 1
    for quantized_cost in range(NO_EDGE_COST + 1):
        cost_offsets[quantized_cost + 1] += cost_offsets[quantized_cost]
    edge_count = np.int64(cost_offsets[NO_EDGE_COST])
    for i in range(node_count):
        for slot in range(degree):
            packed_edge = np.int64(edge_costs[i, slot]) << _COST_SHIFT | i << _SOURCE_SHIFT | edge_targets[i, slot]
            edges[cost_offsets[edge_costs[i, slot]]] = packed_edge
            cost_offsets[edge_costs[i, slot]] += 1

    for level in range(len(segment_scales)):
        scale = segment_scales[level]
        rejected_count = np.int64(0)
        for edge_index in range(edge_count):
            edge = np.int64(edges[edge_index])
            a = _find_root(parents, np.uint32(edge >> _SOURCE_SHIFT & _NODE_MASK))
            b = _find_root(parents, np.uint32(edge & _NODE_MASK))
            if a != b:
                cost = float32(edge >> _COST_SHIFT) / float32(COST_STEPS_PER_UNIT)
                if max((cost - internal_costs[a]) * sizes[a], (cost - internal_costs[b]) * sizes[b]) <= scale:
                    a, b = (a, b) if sizes[a] >= sizes[b] else (b, a)
                    parents[b] = a
                    sizes[a] = sizes[a] + sizes[b]
                    internal_costs[a] = max(cost, internal_costs[a], internal_costs[b])
                else:
                    edges[rejected_count] = edge
                    rejected_count += 1
        edge_count = rejected_count
        for i in range(node_count):
            out[level, i] = _find_root(parents, np.uint32(i))


@kernel
def _label_components(
    neighbor_indices: np.ndarray, keys: np.ndarray, xyz: np.ndarray, max_length: float, out: np.ndarray
) -> None:
    node_count, degree = neighbor_indices.shape
    parents = np.empty(node_count, np.uint32)
    for i in range(node_count):
        parents[i] = i
    for i in range(node_count):
        for slot in range(degree if keys[i] else 0):
            j = neighbor_indices[i, slot]
            if not 0 <= j < node_count or keys[j] != keys[i] or parents[j] == parents[i]:
                continue
            if len(xyz):
                dx, dy, dz = xyz[j, 0] - xyz[i, 0], xyz[j, 1] - xyz[i, 1], xyz[j, 2] - xyz[i, 2]
                if dx * dx + dy * dy + dz * dz >= max_length * max_length:
                    continue
            a, b = _find_root(parents, np.uint32(i)), _find_root(parents, np.uint32(j))
            parents[max(a, b)] = min(a, b)
    component_count = 0
    for i in range(node_count):  # a parent precedes its children, so it already has its index
        if parents[i] != i:
            out[i] = out[parents[i]]
        elif keys[i]:
            out[i] = component_count
            component_count += 1
        else:
            out[i] = -1


def find_components(
    neighbor_indices: np.ndarray, keys: np.ndarray, xyz: np.ndarray | None = None, max_length: float = 0.0
) -> np.ndarray:
    """Return the (node_count,) int32 index of each node's connected component, or -1 where its uint8 key is 0.

    `neighbor_indices` (node_count, degree) has 4-byte integers. An edge counts if its nodes have equal `keys` and, with
    float32 rows that start with `xyz`, if it is shorter than `max_length`.
    """
    out = np.empty(len(keys), np.int32)
    positions = np.empty((0, 3), float32) if xyz is None else xyz
    _label_components(neighbor_indices.view(np.int32), np.ascontiguousarray(keys), positions, float(max_length), out)
    return out


@kernel
def _group_by_segment(cells: np.ndarray, segments: np.ndarray, groups: np.ndarray, representatives: np.ndarray) -> int:
    """Fill `groups` (node_count,) and the first rows of `representatives`, and return the number of groups."""
    node_count = len(cells)
    segment_groups = np.empty(node_count, np.int32)  # the latest group of each segment
    remaining_counts = np.empty(node_count, np.int32)
    for i in range(node_count):
        segment_groups[i], remaining_counts[i] = -1, 0
    group_count = first_group = 0
    for i in range(node_count):
        if i and cells[i] != cells[i - 1]:
            first_group = group_count
        if segment_groups[segments[i]] < first_group:
            segment_groups[segments[i]] = group_count
            group_count += 1
        groups[i] = segment_groups[segments[i]]
        remaining_counts[groups[i]] += 1
    for i in range(node_count):  # counting down by 2 stops at each group's middle node
        if remaining_counts[groups[i]] >= 0:
            representatives[groups[i]] = i
        remaining_counts[groups[i]] -= 2
    return group_count


def group_by_segment(cells: np.ndarray, segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group the nodes that share a cell and a segment. Return each node's group, and each group's middle node.

    `cells` (node_count,) is sorted, and `segments` is one level of a NeighborGraph's.
    """
    groups, representatives = np.empty((2, len(cells)), np.int32)
    return groups, representatives[: _group_by_segment(cells, segments, groups, representatives)]


class NeighborGraph:
    """A directed graph of constant degree whose edge costs are high across surface boundaries, with nested segments.

    Attributes:
        edge_targets: (node_count, degree) uint32.
        edge_costs: (node_count, degree) uint8, in steps of 1 / `COST_STEPS_PER_UNIT`, up to `NO_EDGE_COST`.
        segments: (level_count, node_count) uint32: the representative node of each node's segment, finest level first.
    """

    def __init__(
        self,
        rows: np.ndarray,
        normals: np.ndarray,
        neighbor_indices: np.ndarray,
        first_index: int = 0,
        *,
        segment_scales: Sequence[float] = SEGMENT_SCALES,
    ) -> None:
        """Build the graph and one level of segments for each of the ascending `segment_scales`.

        `rows` is (node_count, ≥ 7): x, y, z in point spacings, then three color channels and the intensity.
        Column 9, if there is one, is the height above the ground. `normals` is (node_count, 3). In `neighbor_indices`
        (node_count, degree), row 0 has the index `first_index`, and an index outside the rows makes no edge.
        """
        self.edge_targets = np.empty(neighbor_indices.shape, np.uint32)
        self.edge_costs = np.empty(neighbor_indices.shape, np.uint8)
        _compute_edge_costs(
            np.ascontiguousarray(rows, float32),
            np.ascontiguousarray(normals, float32),
            np.ascontiguousarray(neighbor_indices),
            int(first_index),
            self.edge_targets,
            self.edge_costs,
        )
        self.segments = np.empty((len(segment_scales), len(neighbor_indices)), np.uint32)
        _merge_segments(self.edge_targets, self.edge_costs, np.array(segment_scales, np.float64), self.segments)
