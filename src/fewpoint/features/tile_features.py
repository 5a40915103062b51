"""The features of a tile's voxels: the columns of several extractors side by side, one byte each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Protocol

import numpy as np

from fewpoint.features.multiscale import MultiscaleFeatures
from fewpoint.features.registry import EXTRACTORS
from fewpoint.features.schema import FeatureSchema
from fewpoint.scans.tile import Tile


class VoxelFeatures(Protocol):
    def extract_rows(self, voxel_indices: np.ndarray, /) -> np.ndarray:
        """Return (len(voxel_indices), column_count) uint8 features. Several threads call this at once."""


# The multiscale features hold the normals and neighbors, which other extractors and the smoothing use too.
ExtractTileFeatures = Callable[[Tile, MultiscaleFeatures], VoxelFeatures]


@dataclass(frozen=True)
class TileExtractor:
    """`columns` has a (group, name, scale) for each byte. A group named like an attribute group depends on it."""

    columns: Sequence[tuple[str, str, int]]
    extract: ExtractTileFeatures


def get_multiscale(_: Tile, multiscale: MultiscaleFeatures) -> VoxelFeatures:
    return multiscale


def load_tile_extractors(schema: FeatureSchema) -> tuple[TileExtractor, ...]:
    extractors = []
    for stored in schema:
        entry = EXTRACTORS[stored.extractor]
        columns = resolve_name(entry.columns) if entry.columns else list(map(_parse_column, stored.columns))
        extractors.append(TileExtractor(columns, resolve_name(str(entry.tile_extractor))))
    return tuple(extractors)


def _parse_column(text: str) -> tuple[str, str, int]:
    group, *name_parts, scale = text.split("/")
    return group, "/".join(name_parts), int(scale)


@dataclass(frozen=True)
class TileFeatures:
    """Rows are assembled on demand, since all of them together would take several times the tile's memory."""

    tile: Tile
    multiscale: MultiscaleFeatures
    sources: tuple[VoxelFeatures, ...]

    @classmethod
    def from_tile(cls, tile: Tile, extractors: Sequence[TileExtractor]) -> "TileFeatures":
        multiscale = MultiscaleFeatures(tile.voxels)
        return cls(tile, multiscale, tuple(extractor.extract(tile, multiscale) for extractor in extractors))

    def extract_rows(self, voxel_indices: np.ndarray) -> np.ndarray:
        rows = [source.extract_rows(voxel_indices) for source in self.sources]
        return rows[0] if len(rows) == 1 else np.hstack(rows)
