"""Training blocks cut from users' labelled scans."""

from pathlib import Path

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.core.progress import track_progress
from fewpoint.datasets.rooms import LabelledBlock
from fewpoint.estimators.unlabelled import check_unlabelled
from fewpoint.io import CloudFile, ReadOptions
from fewpoint.methods.sliding_window import BLOCK_POINT_COUNT, cut_windows, make_block
from fewpoint.scans.resolution import choose_resolution, compute_voxel_size
from fewpoint.scans.scan import Scan
from fewpoint.scans.tile import Tile
from fewpoint.scans.tiling import TileRunner

MIN_LABELLED_VOXEL_COUNT = BLOCK_POINT_COUNT // 8


def load_scan_blocks(paths: list[Path], read_options: ReadOptions) -> tuple[list[LabelledBlock], dict[int, str]]:
    """Return the labelled windows of the scans, cut as they are for labelling, and a name for each class code."""
    scans = [Scan(CloudFile(path, read_options)) for path in paths]
    for scan in track_progress(scans, "Scans"):
        check_unlabelled(scan.iter_clouds())
        if not scan.statistics.class_counts:
            raise FewpointError(
                f"{scan.name}: expected a labelled scan, got no labelled points. "
                "For S3DIS or ScanNet, pass `dataset=` and `fold=`."
            )
    example_scale = choose_resolution(scans, None)
    attribute_groups = frozenset.intersection(*(scan.statistics.attribute_groups for scan in scans))
    blocks = []
    for scan in track_progress(scans, "Blocks"):
        with TileRunner().open_tiles(scan, compute_voxel_size(scan, example_scale), attribute_groups) as tiles:
            for load_tile in tiles.make_loaders(labelled_only=True):
                blocks += _cut_labelled_blocks(load_tile(), attribute_groups)
    class_codes = sorted({code for scan in scans for code in scan.statistics.class_counts})
    return blocks, {code: str(code) for code in class_codes}


def _cut_labelled_blocks(tile: Tile, attribute_groups: frozenset[str]) -> list[LabelledBlock]:
    assert tile.labels is not None
    voxel_codes = tile.to_voxel_classes(tile.labels)
    blocks = []
    for _, voxel_indices in cut_windows(tile):
        codes = voxel_codes[voxel_indices]
        if np.count_nonzero(codes >= 0) >= MIN_LABELLED_VOXEL_COUNT:
            block = make_block(tile.voxels.means[voxel_indices], attribute_groups)
            blocks.append(LabelledBlock.from_points(block.xyz, block.rgb, codes))
    return blocks
