"""S3DIS and ScanNet as labelled blocks, from any of their common directory layouts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fewpoint.core.cloud import PointCloud, count_codes
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.core.progress import track_progress
from fewpoint.datasets.cache import load_cached_array
from fewpoint.io import read
from fewpoint.io.conversion import as_cloud

BLOCK_WIDTH = 1.0  # meters
MIN_BLOCK_POINT_COUNT = 1000
MAX_STORED_POINT_COUNT = 8192  # per block, to bound memory; an episode samples 2,048

_S3DIS_CLASS_NAMES = (
    *("ceiling", "floor", "wall", "beam", "column", "window", "door"),
    *("table", "chair", "sofa", "bookcase", "board", "clutter"),
)
# In the order of the benchmark's class codes.
_SCANNET_NYU40_IDS = {
    **{"unannotated": 0, "wall": 1, "floor": 2, "chair": 5, "table": 7, "desk": 14, "bed": 4, "bookshelf": 10},
    **{"sofa": 6, "sink": 34, "bathtub": 36, "toilet": 33, "curtain": 16, "counter": 12, "door": 8, "window": 9},
    **{"shower-curtain": 28, "refrigerator": 24, "picture": 11, "cabinet": 3, "otherfurniture": 39},
}
# One file of S3DIS's Area 5 has a control character in place of a space.
_CONTROL_CHARACTERS = bytes(range(14, 32))
_CONTROL_TO_SPACE = bytes.maketrans(_CONTROL_CHARACTERS, b" " * len(_CONTROL_CHARACTERS))
_LAYOUTS = """\
  Area_1/office_1/Annotations/chair_1.txt             S3DIS as distributed
  scene0000_00/scene0000_00_vh_clean_2.labels.ply     ScanNet as distributed
  room.npy                                            N x 7 arrays: x y z r g b label
  data/room_block_0.npy                               the same, already cut into blocks"""


@dataclass(frozen=True)
class LabelledBlock:
    xyz: np.ndarray  # (stored_count, 3) float32, from the block's minimum corner
    rgb: np.ndarray | None  # (stored_count, 3) in 0..1
    labels: np.ndarray  # (stored_count,) class codes
    class_counts: dict[int, int]  # before subsampling
    point_count: int  # before subsampling

    @classmethod
    def from_points(cls, xyz: np.ndarray, rgb: np.ndarray | None, labels: np.ndarray) -> Self:
        stored = np.random.default_rng(0).permutation(len(xyz))[:MAX_STORED_POINT_COUNT]
        local_xyz = (xyz[stored] - xyz.min(0)).astype(np.float32)
        return cls(local_xyz, None if rgb is None else rgb[stored], labels[stored], count_codes(labels), len(xyz))


class RoomDataset(NamedTuple):
    class_names: Sequence[str]  # by code
    background_name: str  # the class that is in neither fold
    encoder_options: dict[str, Any]  # the published options of the Seg-NN encoder
    room_pattern: str  # matches each room of the data set as distributed
    read_room: Callable[[Path], PointCloud]


def _read_array_room(path: Path) -> PointCloud:
    return read(path, columns="x y z red green blue label")


def _read_s3dis_room(annotations_directory: Path) -> PointCloud:
    return as_cloud(load_cached_array(sorted(annotations_directory.glob("*.txt")), _parse_s3dis_objects))


def _parse_s3dis_objects(paths: Sequence[Path]) -> np.ndarray:
    """Return (point_count, 7) float32 rows of x y z r g b label, from one text file per object."""
    from fewpoint.io.delimited import parse_number_rows

    objects = [np.empty((0, 7))]
    for path in paths:
        with error_context(path):
            columns = parse_number_rows(path.read_bytes().translate(_CONTROL_TO_SPACE), 6)
        class_name = path.stem.split("_")[0]
        code = _S3DIS_CLASS_NAMES.index(class_name if class_name in _S3DIS_CLASS_NAMES else "clutter")  # as for stairs
        objects.append(np.column_stack([*columns, np.full(len(columns[0]), code)]))
    return np.concatenate(objects).astype(np.float32)


def _read_scannet_room(labels_path: Path) -> PointCloud:
    room = read(labels_path)
    if room.labels is None:
        raise FewpointError(f"{labels_path}: expected a label field, got none.")
    colors_path = labels_path.with_name(labels_path.name.replace(".labels", ""))
    if not colors_path.exists():
        raise FewpointError(
            f"{colors_path}: expected this file for the true colours, but it does not exist. "
            f"The colours of {labels_path.name} encode the classes, so they cannot be used."
        )
    codes = (room.labels[:, None] == list(_SCANNET_NYU40_IDS.values())).argmax(1)  # other IDs become unannotated
    return PointCloud(room.xyz, read(colors_path).rgb, codes)


DATASETS = {
    "s3dis": RoomDataset(_S3DIS_CLASS_NAMES, "clutter", {}, "Annotations", _read_s3dis_room),
    "scannet": RoomDataset(
        tuple(_SCANNET_NYU40_IDS), "unannotated", {"stages": 2, "scale": 20}, "*.labels.ply", _read_scannet_room
    ),
}


def get_fold_classes(dataset: str, fold: int) -> dict[int, str]:
    """Return the test classes of fold 0 or 1, by code. The other fold's are its training classes.

    The folds are the two halves of the names in alphabetical order, as in Table 9 of the Seg-NN paper.
    """
    class_names = DATASETS[dataset].class_names
    sorted_names = sorted(set(class_names) - {DATASETS[dataset].background_name})
    middle = len(sorted_names) // 2
    folds = sorted_names[:middle], sorted_names[middle:]
    return {class_names.index(name): name for name in folds[fold]}


def load_blocks(directory: str | Path, dataset: str) -> list[LabelledBlock]:
    """Return the blocks of all rooms under `directory`. Ready-cut blocks take precedence, and then room arrays."""
    if dataset not in DATASETS:
        raise FewpointError(f"dataset: expected one of {', '.join(DATASETS)}, got {dataset!r}.")
    array_paths = sorted(Path(directory).rglob("*.npy"))
    block_paths = [path for path in array_paths if "_block_" in path.name]
    paths = block_paths or array_paths or sorted(Path(directory).rglob(DATASETS[dataset].room_pattern))
    if not paths:
        raise FewpointError(f"{directory}: expected {dataset} rooms in one of these layouts, got none.\n{_LAYOUTS}")
    read_room = _read_array_room if array_paths else DATASETS[dataset].read_room
    class_count = len(DATASETS[dataset].class_names)
    blocks: list[LabelledBlock] = []
    for path in track_progress(paths, "Rooms"):
        room = read_room(path)
        if not len(room):
            continue
        assert room.labels is not None
        if room.labels.max() >= class_count:
            raise FewpointError(
                f"{path}: expected labels below {class_count} for `dataset={dataset!r}`, got {room.labels.max()}."
            )
        for indices in [np.arange(len(room))] if block_paths else _iter_block_indices(room.xyz):
            rgb = None if room.rgb is None else room.rgb[indices]
            blocks.append(LabelledBlock.from_points(room.xyz[indices], rgb, room.labels[indices]))
    return blocks


def _iter_block_indices(xyz: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the point indices of each square column that has enough points, on a grid from the room's corner."""
    cells = ((xyz[:, :2] - xyz[:, :2].min(0)) // BLOCK_WIDTH).astype(np.int64)
    keys = cells[:, 0] << 32 | cells[:, 1]
    order = np.argsort(keys, kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if len(indices) >= MIN_BLOCK_POINT_COUNT:
            yield indices
