"""Triton kernels.

Shapes use the letters of `backends.protocol`. Arrays are contiguous unless a stride is given, and their row counts
include padding. Upper-case parameters are compile-time constants; Triton passes arrays as pointers.

A tiled kernel has the grid (row tiles, column tiles, B). One that needs a mean and a standard deviation writes a
partial sum for each program to a (B, programs, 3) array, which `reduce_moments` adds in a fixed order. There are no
atomic operations, so results are reproducible.
"""

from typing import TypeAlias

import triton
import triton.language as tl

from fewpoint.backends import protocol

# Kernels can read only those globals that are marked as constants.
MISSING_NEIGHBOR = tl.constexpr(protocol.MISSING_NEIGHBOR)
WAVE_COUNT = tl.constexpr(protocol.WAVE_COUNT)
DIFFERENCE_STD_EPSILON = tl.constexpr(protocol.DIFFERENCE_STD_EPSILON)
BATCH_NORM_STD = tl.constexpr(protocol.BATCH_NORM_STD)
INFINITY = tl.constexpr(float("inf"))
INVERSE_SQRT_2 = tl.constexpr(0.5**0.5)

# The columns of an array of partial sums.
SUM = tl.constexpr(0)
SQUARE_SUM = tl.constexpr(1)
VALUE_COUNT = tl.constexpr(2)
PARTIAL_SUM_WIDTH = tl.constexpr(3)

# Squared distances are compared as int32 bit patterns, which order as non-negative floats do and reduce faster.
INFINITY_BITS = tl.constexpr(0x7F800000)
PADDING_BITS = tl.constexpr(0x7FFFFFFF)  # above every distance

# One prefix sum ranks two sets: the low field counts points nearer than the threshold, and the high field ties.
TIE_RANK_SHIFT = tl.constexpr(16)
NEARER_RANK_MASK = tl.constexpr(0xFFFF)

Pointer: TypeAlias = tl.tensor


@triton.jit
def _load_coordinates(xyz: Pointer, rows: tl.tensor, mask: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    return tl.load(xyz + 3 * rows, mask, 0), tl.load(xyz + 3 * rows + 1, mask, 0), tl.load(xyz + 3 * rows + 2, mask, 0)


@triton.jit
def _compute_distance_bits(dx: tl.tensor, dy: tl.tensor, dz: tl.tensor) -> tl.tensor:
    return (dx * dx + dy * dy + dz * dz).to(tl.int32, bitcast=True)


@triton.jit
def _locate_tile(ROW_BLOCK: tl.constexpr, COLUMN_BLOCK: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return the program's cloud, its (ROW_BLOCK, 1) rows and its (1, COLUMN_BLOCK) columns."""
    rows = tl.program_id(0) * ROW_BLOCK + tl.arange(0, ROW_BLOCK)[:, None]
    columns = tl.program_id(1) * COLUMN_BLOCK + tl.arange(0, COLUMN_BLOCK)[None, :]
    return tl.program_id(2).to(tl.int64), rows, columns


@triton.jit
def _store_partial_sums(partial_sums: Pointer, sums: tl.tensor, square_sums: tl.tensor, value_count: tl.tensor) -> None:
    """Store the totals of the program's tile."""
    tile = tl.program_id(2).to(tl.int64) * tl.num_programs(1) + tl.program_id(1)
    destination = partial_sums + (tile * tl.num_programs(0) + tl.program_id(0)) * PARTIAL_SUM_WIDTH
    tl.store(destination + SUM, tl.sum(sums))
    tl.store(destination + SQUARE_SUM, tl.sum(square_sums))
    tl.store(destination + VALUE_COUNT, value_count.to(tl.float32))


@triton.jit
def _count_tile_columns(WIDTH: tl.constexpr, COLUMN_BLOCK: tl.constexpr) -> tl.tensor:
    return tl.minimum(WIDTH - tl.program_id(1) * COLUMN_BLOCK, COLUMN_BLOCK)


@triton.jit(do_not_specialize=["point_count", "sample_count"])
def sample_farthest_points(
    xyz: Pointer,  # (B, N, 3)
    point_counts: Pointer,  # (B,)
    samples: Pointer,  # (B, sample_count), output
    point_count: tl.tensor,
    sample_count: tl.tensor,
    POINT_BLOCK: tl.constexpr,  # at least N
) -> None:
    """Grid (B,). A program keeps its cloud's coordinates and distances in registers, and loops over the samples."""
    cloud = tl.program_id(0).to(tl.int64)
    xyz += cloud * point_count * 3
    points = tl.arange(0, POINT_BLOCK)
    is_point = points < tl.load(point_counts + cloud)
    x, y, z = _load_coordinates(xyz, points, is_point)
    distance_bits = tl.where(is_point, INFINITY_BITS, -1)
    farthest = tl.zeros((), tl.int32)
    for sample in range(sample_count):
        tl.store(samples + cloud * sample_count + sample, farthest)
        dx = x - tl.load(xyz + 3 * farthest)
        dy = y - tl.load(xyz + 3 * farthest + 1)
        dz = z - tl.load(xyz + 3 * farthest + 2)
        distance_bits = tl.minimum(distance_bits, _compute_distance_bits(dx, dy, dz))
        farthest = tl.min(tl.where(distance_bits == tl.max(distance_bits), points, POINT_BLOCK))


@triton.jit(do_not_specialize=["point_count", "query_count"])
def find_neighbors(
    point_xyz: Pointer,  # (B, N, 3)
    point_counts: Pointer,  # (B,)
    query_xyz: Pointer,  # (B, M, 3)
    query_counts: Pointer,  # (B,)
    neighbor_indices: Pointer,  # (B, M, K), output
    squared_distances: Pointer,  # (B, M, K), output
    point_count: tl.tensor,
    query_count: tl.tensor,
    NEIGHBOR_COUNT: tl.constexpr,
    NEIGHBOR_BLOCK: tl.constexpr,  # at least K
    ROW_BLOCK: tl.constexpr,
    COLUMN_BLOCK: tl.constexpr,  # at least N
) -> None:
    """A tile holds the distances from some queries to all points.

    Bisection finds a threshold that K points do not exceed, and a prefix sum gives each of them a slot. Unlike K rounds
    of minimum, that costs the same for any K.
    """
    cloud, queries, points = _locate_tile(ROW_BLOCK, COLUMN_BLOCK)
    cloud_point_count = tl.load(point_counts + cloud)
    is_point = points < cloud_point_count
    is_query = queries < tl.load(query_counts + cloud)
    x, y, z = _load_coordinates(point_xyz + cloud * point_count * 3, points, is_point)
    query_x, query_y, query_z = _load_coordinates(query_xyz + cloud * query_count * 3, queries, is_query)
    distance_bits = tl.where(is_point, _compute_distance_bits(x - query_x, y - query_y, z - query_z), PADDING_BITS)

    # At least `found_count` distances are at most `high`. The search ends when fewer, or exactly as many, are below it.
    found_count = tl.minimum(cloud_point_count, NEIGHBOR_COUNT)
    high = tl.full((ROW_BLOCK, 1), INFINITY_BITS, tl.int32)
    low = tl.where(is_query, -1, high - 1)
    while tl.max(high - low) > 1:
        middle = low + ((high - low) >> 1)
        counts = tl.sum((distance_bits <= middle).to(tl.int32), 1, keep_dims=True)
        high = tl.where(counts >= found_count, middle, high)
        low = tl.where(counts < found_count, middle, tl.where(counts == found_count, middle - 1, low))

    is_nearer = distance_bits < high
    is_tie = distance_bits == high
    ranks = tl.cumsum(is_nearer.to(tl.int32) + (is_tie.to(tl.int32) << TIE_RANK_SHIFT), 1)
    # Nearer points fill the slots from the first. Ties fill them from the last, as far as there is room.
    nearer_count = tl.sum(is_nearer.to(tl.int32), 1, keep_dims=True)
    slots = tl.where(is_nearer, (ranks & NEARER_RANK_MASK) - 1, found_count - (ranks >> TIE_RANK_SHIFT))
    is_selected = is_query & (is_nearer | (is_tie & (slots >= nearer_count)))
    first_slots = (cloud * query_count + queries) * NEIGHBOR_COUNT
    tl.store(neighbor_indices + first_slots + slots, points, is_selected)
    tl.store(squared_distances + first_slots + slots, distance_bits.to(tl.float32, bitcast=True), is_selected)

    all_slots = tl.arange(0, NEIGHBOR_BLOCK)[None, :]
    is_missing = (queries < query_count) & (all_slots < NEIGHBOR_COUNT) & (~is_query | (all_slots >= found_count))
    tl.store(neighbor_indices + first_slots + all_slots, MISSING_NEIGHBOR, is_missing)
    tl.store(squared_distances + first_slots + all_slots, INFINITY, is_missing)


@triton.jit(do_not_specialize=["program_count"])
def reduce_moments(
    partial_sums: Pointer,  # (B, program_count, 3)
    means: Pointer,  # (B,), output
    stds: Pointer,  # (B,), output
    program_count: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Grid (B,). Add a cloud's partial sums in float64."""
    cloud = tl.program_id(0).to(tl.int64)
    sums = tl.zeros((BLOCK,), tl.float64)
    square_sums = tl.zeros((BLOCK,), tl.float64)
    value_counts = tl.zeros((BLOCK,), tl.float64)
    for start in range(0, program_count, BLOCK):
        programs = start + tl.arange(0, BLOCK)
        source = partial_sums + (cloud * program_count + programs) * PARTIAL_SUM_WIDTH
        sums += tl.load(source + SUM, programs < program_count, 0).to(tl.float64)
        square_sums += tl.load(source + SQUARE_SUM, programs < program_count, 0).to(tl.float64)
        value_counts += tl.load(source + VALUE_COUNT, programs < program_count, 0).to(tl.float64)
    total = tl.sum(sums)
    value_count = tl.sum(value_counts)
    variance = tl.maximum(tl.sum(square_sums) - total * total / value_count, 0) / tl.maximum(value_count - 1, 1)
    tl.store(means + cloud, (total / value_count).to(tl.float32))
    tl.store(stds + cloud, tl.sqrt(variance).to(tl.float32))


@triton.jit(do_not_specialize=["point_count", "center_count"])
def sum_differences(
    values: Pointer,  # (B, N, C)
    center_values: Pointer,  # (B, M, C)
    neighbor_indices: Pointer,  # (B, M, K)
    partial_sums: Pointer,  # output
    point_count: tl.tensor,
    center_count: tl.tensor,
    WIDTH: tl.constexpr,
    NEIGHBOR_COUNT: tl.constexpr,
    ROW_BLOCK: tl.constexpr,
    COLUMN_BLOCK: tl.constexpr,
) -> None:
    """Sum values[j] - center_values[i], and its square, over the edges of a tile of centers."""
    cloud, centers, columns = _locate_tile(ROW_BLOCK, COLUMN_BLOCK)
    is_center = centers < center_count
    is_column = columns < WIDTH
    center_rows = cloud * center_count + centers
    center_tile = tl.load(center_values + center_rows * WIDTH + columns, is_center & is_column, 0)
    sums = tl.zeros((ROW_BLOCK, COLUMN_BLOCK), tl.float32)
    square_sums = tl.zeros((ROW_BLOCK, COLUMN_BLOCK), tl.float32)
    edge_counts = tl.zeros((ROW_BLOCK, 1), tl.int32)
    for slot in range(NEIGHBOR_COUNT):
        neighbors = tl.load(neighbor_indices + center_rows * NEIGHBOR_COUNT + slot, is_center, MISSING_NEIGHBOR)
        is_edge = neighbors != MISSING_NEIGHBOR
        neighbor_tile = tl.load(values + (cloud * point_count + neighbors) * WIDTH + columns, is_edge & is_column, 0)
        differences = tl.where(is_edge, neighbor_tile - center_tile, 0)
        sums += differences
        square_sums += differences * differences
        edge_counts += is_edge.to(tl.int32)
    _store_partial_sums(partial_sums, sums, square_sums, tl.sum(edge_counts) * _count_tile_columns(WIDTH, COLUMN_BLOCK))


@triton.jit(do_not_specialize=["point_count", "center_count"])
def compute_edge_waves(
    xyz: Pointer,  # (B, N, 3)
    rgb: Pointer,  # (B, N, 3), read only if HAS_COLOR
    center_xyz: Pointer,  # (B, M, 3)
    neighbor_indices: Pointer,  # (B, M, K)
    offset_stds: Pointer,  # (B,)
    waves: Pointer,  # (B, M, K, WAVE_COUNT), output
    point_count: tl.tensor,
    center_count: tl.tensor,
    HAS_COLOR: tl.constexpr,
    NEIGHBOR_COUNT: tl.constexpr,
    ROW_BLOCK: tl.constexpr,
    COLUMN_BLOCK: tl.constexpr,
) -> None:
    """Write the sines and cosines of each edge's offset, plus those of its neighbor's color. Tiles are (edges, 4)."""
    cloud, edges, axes = _locate_tile(ROW_BLOCK, COLUMN_BLOCK)
    edge_count = center_count * NEIGHBOR_COUNT
    in_bounds = (edges < edge_count) & (axes < 3)
    neighbors = tl.load(neighbor_indices + cloud * edge_count + edges, edges < edge_count, MISSING_NEIGHBOR)
    is_edge = in_bounds & (neighbors != MISSING_NEIGHBOR)
    neighbor_entries = (cloud * point_count + neighbors) * 3 + axes
    center_entries = (cloud * center_count + edges // NEIGHBOR_COUNT) * 3 + axes
    offsets = tl.load(xyz + neighbor_entries, is_edge, 0) - tl.load(center_xyz + center_entries, is_edge, 0)
    offsets /= tl.load(offset_stds + cloud) + DIFFERENCE_STD_EPSILON
    sines = tl.sin(offsets)
    cosines = tl.cos(offsets)
    if HAS_COLOR:
        colors = tl.load(rgb + neighbor_entries, is_edge, 0)
        sines += tl.sin(colors)
        cosines += tl.cos(colors)
    destination = waves + (cloud * edge_count + edges) * WAVE_COUNT + 2 * axes
    tl.store(destination, sines, in_bounds)
    tl.store(destination + 1, cosines, in_bounds)


@triton.jit(do_not_specialize=["point_count", "center_count", "center_index_stride"])
def pool_projected_edges(
    projected: Pointer,  # (B, N, C): the points' features times the difference matrix
    center_terms: Pointer,  # (B, M, C): the centers' features times the center matrix; overwritten with the maxima
    center_indices: Pointer,  # (B, M)
    neighbor_indices: Pointer,  # (B, M, K)
    waves: Pointer,  # (B, M, K, WAVE_COUNT)
    wave_matrix: Pointer,  # (WAVE_COUNT, C)
    difference_stds: Pointer,  # (B,)
    partial_sums: Pointer,  # output
    point_count: tl.tensor,
    center_count: tl.tensor,
    center_index_stride: tl.tensor,
    WIDTH: tl.constexpr,
    NEIGHBOR_COUNT: tl.constexpr,
    ROW_BLOCK: tl.constexpr,
    COLUMN_BLOCK: tl.constexpr,
) -> None:
    """Accumulate the maximum and both moments of Seg-NN's edges, without storing an edge."""
    cloud, centers, columns = _locate_tile(ROW_BLOCK, COLUMN_BLOCK)
    is_center = centers < center_count
    is_column = columns < WIDTH
    center_rows = cloud * center_count + centers
    center_entries = center_terms + center_rows * WIDTH + columns
    center_tile = tl.load(center_entries, is_center & is_column, 0)
    projected += cloud * point_count * WIDTH + columns
    center_points = tl.load(center_indices + cloud * center_index_stride + centers, is_center, 0)
    projected_centers = tl.load(projected + center_points * WIDTH, is_center & is_column, 0)
    difference_scale = 1 / (tl.load(difference_stds + cloud) + DIFFERENCE_STD_EPSILON)

    maxima = tl.full((ROW_BLOCK, COLUMN_BLOCK), -INFINITY, tl.float32)
    sums = tl.zeros((ROW_BLOCK, COLUMN_BLOCK), tl.float32)
    square_sums = tl.zeros((ROW_BLOCK, COLUMN_BLOCK), tl.float32)
    edge_counts = tl.zeros((ROW_BLOCK, 1), tl.int32)
    for slot in range(NEIGHBOR_COUNT):
        edge_rows = center_rows * NEIGHBOR_COUNT + slot
        neighbors = tl.load(neighbor_indices + edge_rows, is_center, MISSING_NEIGHBOR)
        is_edge = neighbors != MISSING_NEIGHBOR
        projected_neighbors = tl.load(projected + neighbors.to(tl.int64) * WIDTH, is_edge & is_column, 0)
        edges = (projected_neighbors - projected_centers) * difference_scale + center_tile
        for wave in tl.static_range(WAVE_COUNT):
            wave_values = tl.load(waves + edge_rows * WAVE_COUNT + wave, is_edge, 0)
            edges += wave_values * tl.load(wave_matrix + wave * WIDTH + columns, is_column, 0)
        maxima = tl.where(is_edge, tl.maximum(maxima, edges), maxima)
        edges = tl.where(is_edge, edges, 0)
        sums += edges
        square_sums += edges * edges
        edge_counts += is_edge.to(tl.int32)
    tl.store(center_entries, tl.where(edge_counts > 0, maxima, 0), is_center & is_column)
    _store_partial_sums(partial_sums, sums, square_sums, tl.sum(edge_counts) * _count_tile_columns(WIDTH, COLUMN_BLOCK))


@triton.jit(do_not_specialize=["point_count", "center_count"])
def pool_gated_edges(
    xyz: Pointer,  # (B, N, 3)
    features: Pointer,  # (B, N, C)
    center_xyz: Pointer,  # (B, M, 3)
    center_features: Pointer,  # (B, M, C)
    neighbor_indices: Pointer,  # (B, M, K)
    frequencies: Pointer,  # (2C / 3,)
    phases: Pointer,  # (2C / 3,)
    offset_stds: Pointer,  # (B,)
    difference_stds: Pointer,  # (B,)
    pooled: Pointer,  # (B, M, 2C), output
    point_count: tl.tensor,
    center_count: tl.tensor,
    WIDTH: tl.constexpr,  # C
    NEIGHBOR_COUNT: tl.constexpr,
    ROW_BLOCK: tl.constexpr,
    COLUMN_BLOCK: tl.constexpr,
) -> None:
    """Compute a Point-NN stage for a tile of its output, without storing an edge or a gate."""
    cloud, centers, columns = _locate_tile(ROW_BLOCK, COLUMN_BLOCK)
    is_center = centers < center_count
    is_column = columns < 2 * WIDTH
    is_difference = columns < WIDTH  # the other columns of an edge hold the center's features
    axes = columns // (2 * WIDTH // 3)
    column_frequencies = tl.load(frequencies + columns % (2 * WIDTH // 3))
    column_phases = tl.load(phases + columns % (2 * WIDTH // 3))
    center_rows = cloud * center_count + centers
    center_tile = tl.load(center_features + center_rows * WIDTH + columns % WIDTH, is_center & is_column, 0)
    center_x, center_y, center_z = _load_coordinates(center_xyz, center_rows, is_center)
    center_coordinates = tl.where(axes == 0, center_x, tl.where(axes == 1, center_y, center_z))
    offset_scale = 1 / (tl.load(offset_stds + cloud) + DIFFERENCE_STD_EPSILON)
    difference_scale = 1 / (tl.load(difference_stds + cloud) + DIFFERENCE_STD_EPSILON)

    maxima = tl.full((ROW_BLOCK, COLUMN_BLOCK), -INFINITY, tl.float32)
    sums = tl.zeros((ROW_BLOCK, COLUMN_BLOCK), tl.float32)
    edge_counts = tl.zeros((ROW_BLOCK, 1), tl.int32)
    for slot in range(NEIGHBOR_COUNT):
        neighbors = tl.load(neighbor_indices + center_rows * NEIGHBOR_COUNT + slot, is_center, MISSING_NEIGHBOR)
        is_edge = neighbors != MISSING_NEIGHBOR
        neighbor_rows = cloud * point_count + neighbors
        x, y, z = _load_coordinates(xyz, neighbor_rows, is_edge)
        offsets = (tl.where(axes == 0, x, tl.where(axes == 1, y, z)) - center_coordinates) * offset_scale
        gates = tl.sin(tl.where(is_edge, offsets, 0) * column_frequencies + column_phases)
        neighbor_tile = tl.load(features + neighbor_rows * WIDTH + columns, is_edge & is_difference, 0)
        edges = (tl.where(is_difference, (neighbor_tile - center_tile) * difference_scale, center_tile) + gates) * gates
        maxima = tl.where(is_edge, tl.maximum(maxima, edges), maxima)
        sums += tl.where(is_edge, edges, 0)
        edge_counts += is_edge.to(tl.int32)
    inputs = tl.where(edge_counts > 0, maxima + sums / tl.maximum(edge_counts, 1), 0) / BATCH_NORM_STD
    activations = 0.5 * inputs * (1 + tl.erf(inputs * INVERSE_SQRT_2))
    tl.store(pooled + center_rows * (2 * WIDTH) + columns, activations, is_center & is_column)


@triton.jit(do_not_specialize=["coarse_count", "point_count"])
def interpolate(
    values: Pointer,  # (B, M, C), with VALUE_STRIDE between rows
    indices: Pointer,  # (B, N, K)
    weights: Pointer,  # (B, N, K)
    out: Pointer,  # (B, N, C) with OUT_STRIDE between rows, or if SUM_ROWS (B, column tiles, N, 2); output
    partial_sums: Pointer,  # output
    coarse_count: tl.tensor,
    point_count: tl.tensor,
    WIDTH: tl.constexpr,
    VALUE_STRIDE: tl.constexpr,
    OUT_STRIDE: tl.constexpr,
    SUM_ROWS: tl.constexpr,
    NEIGHBOR_COUNT: tl.constexpr,
    ROW_BLOCK: tl.constexpr,
    COLUMN_BLOCK: tl.constexpr,
) -> None:
    """Compute a tile of weighted sums of coarse rows. Store it, or if SUM_ROWS its rows' sums and sums of squares."""
    cloud, points, columns = _locate_tile(ROW_BLOCK, COLUMN_BLOCK)
    in_bounds = points < point_count
    is_column = columns < WIDTH
    point_rows = cloud * point_count + points
    values += cloud * coarse_count * VALUE_STRIDE + columns
    interpolated = tl.zeros((ROW_BLOCK, COLUMN_BLOCK), tl.float32)
    is_point = tl.zeros((ROW_BLOCK, 1), tl.int1)
    for slot in range(NEIGHBOR_COUNT):
        neighbors = tl.load(indices + point_rows * NEIGHBOR_COUNT + slot, in_bounds, MISSING_NEIGHBOR)
        neighbor_weights = tl.load(weights + point_rows * NEIGHBOR_COUNT + slot, in_bounds, 0)
        is_present = neighbors != MISSING_NEIGHBOR
        neighbor_tile = tl.load(values + neighbors.to(tl.int64) * VALUE_STRIDE, is_present & is_column, 0)
        interpolated += neighbor_weights * neighbor_tile
        is_point |= is_present
    row_sums = tl.sum(interpolated, 1, keep_dims=True)
    row_square_sums = tl.sum(interpolated * interpolated, 1, keep_dims=True)
    if SUM_ROWS:
        destination = out + ((cloud * tl.num_programs(1) + tl.program_id(1)) * point_count + points) * 2
        tl.store(destination + SUM, row_sums, in_bounds)
        tl.store(destination + SQUARE_SUM, row_square_sums, in_bounds)
    else:
        tl.store(out + point_rows * OUT_STRIDE + columns, interpolated, in_bounds & is_column)
    value_count = tl.sum(is_point.to(tl.int32)) * _count_tile_columns(WIDTH, COLUMN_BLOCK)
    _store_partial_sums(partial_sums, row_sums, row_square_sums, value_count)


@triton.jit(do_not_specialize=["row_count"])
def standardize(
    values: Pointer,  # (B, N, C), with ROW_STRIDE between rows; overwritten
    means: Pointer,  # (B,)
    stds: Pointer,  # (B,)
    row_count: tl.tensor,
    WIDTH: tl.constexpr,
    ROW_STRIDE: tl.constexpr,
    EPSILON: tl.constexpr,
    NEGATIVE_SLOPE: tl.constexpr,
    ROW_BLOCK: tl.constexpr,
    COLUMN_BLOCK: tl.constexpr,
) -> None:
    """Replace each value by the leaky ReLU of (value - mean) / (std + EPSILON)."""
    cloud, rows, columns = _locate_tile(ROW_BLOCK, COLUMN_BLOCK)
    entries = values + (cloud * row_count + rows) * ROW_STRIDE + columns
    in_bounds = (rows < row_count) & (columns < WIDTH)
    scale = 1 / (tl.load(stds + cloud) + EPSILON)
    standardized = (tl.load(entries, in_bounds, 0) - tl.load(means + cloud)) * scale
    tl.store(entries, tl.maximum(standardized, standardized * NEGATIVE_SLOPE), in_bounds)
