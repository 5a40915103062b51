"""Synthetic inputs for `benchmark speed`. Each `write_` function takes the size, and writes to the working directory.

Small is a room of 50,000 points in 2 classes, and shapes of 2048 points. Large is a village of 2 million points in 20
classes, and shapes of 100,000 points.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

import fewpoint
from fewpoint.classifiers.blocks import Block
from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.datasets.episodes import Episode, EpisodeSampler
from fewpoint.datasets.rooms import LabelledBlock
from fewpoint.datasets.synthetic import generate_room, generate_stool, generate_village, sample_clicks

EXAMPLE_SEED, SCAN_SEED = 0, 1
SMALL_POINT_COUNT = 50_000
SHAPE_POINT_COUNTS = {"small": 2048, "large": 100_000}
VILLAGE_SIZES = {"small": (80, 5), "large": (240, 24)}  # the width, and the points a square meter
CLICKS_PER_CLASS = 10
FIRST_CODE = 2  # lower codes mean unlabelled in LAS
HEIGHT_PERCENTILES = (25, 50, 75)
SMALL_FILE_COUNT = 100
KNOWN_SHAPE_COUNT = 10
NEW_SHAPE_COUNT = 20
EPISODE_CLASSES = {2: "floor", 5: "table"}
EPISODE_ROOM_COUNT = 4
IDENTITY_PTX_POSE = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1"
STL_HEADER_SIZE = 80
STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute_byte_count", "<u2")])


def generate_scene(size: str, seed: int) -> PointCloud:
    if size == "small":
        room = generate_room(seed, density=400)
        is_furniture = np.asarray(room.labels) > 4
        sampled = np.random.default_rng(0).permutation(len(room))[:SMALL_POINT_COUNT]
        return room.with_labels(FIRST_CODE + is_furniture)[sampled]
    village = generate_village(seed, size=120 if seed == EXAMPLE_SEED else 240, density=24)
    labels = np.empty(len(village), int)
    band_count = len(HEIGHT_PERCENTILES) + 1
    for class_index, code in enumerate(np.unique(np.asarray(village.labels))):  # each class is split by height
        heights = village.xyz[village.labels == code, 2]
        bands = np.searchsorted(np.percentile(heights, HEIGHT_PERCENTILES), heights)
        labels[village.labels == code] = FIRST_CODE + band_count * class_index + bands
    return village.with_labels(labels)


def generate_episode_blocks() -> list[LabelledBlock]:
    """Return a column from the middle of each of a few rooms."""
    rooms = map(generate_room, range(EPISODE_ROOM_COUNT))
    columns = [room[(np.abs(room.xyz[:, :2] - 2) < 1).all(1)] for room in rooms]
    return [LabelledBlock.from_points(column.xyz, column.rgb, np.asarray(column.labels)) for column in columns]


def generate_episodes(count: int) -> list[Episode]:
    """Return 2-way 1-shot episodes."""
    episodes = EpisodeSampler(generate_episode_blocks(), EPISODE_CLASSES)
    return [episodes.sample_episode(np.random.default_rng(seed)) for seed in range(count)]


def generate_query_blocks(count: int) -> list[Block]:
    """Return different colored blocks of 2048 points."""
    return [episode.queries[0] for episode in generate_episodes(count)]


def read_directory(directory: str) -> list[PointCloud]:
    return [fewpoint.read(path) for path in sorted(Path(directory).rglob("*.*"))]


def write_scans(size: str, scan_path: str | None = None, example_path: str | None = None) -> None:
    """Write an example, and a scan three times: unlabelled, with a few clicks, and with its true labels.

    The true labels of a given scan are those that its example predicts.
    """
    example = fewpoint.read(example_path) if example_path else generate_scene(size, EXAMPLE_SEED)
    scan = fewpoint.read(scan_path) if scan_path else generate_scene(size, SCAN_SEED)
    model = fewpoint.Segmenter().fit(example)
    labels = model.predict(scan) if scan_path else np.asarray(scan.labels)
    fewpoint.write("example.laz", example)
    fewpoint.write("truth.laz", scan.with_labels(labels))
    fewpoint.write("clicks.laz", scan.with_labels(sample_clicks(labels, CLICKS_PER_CLASS)))
    fewpoint.write("scan.laz", scan.with_labels(np.full(len(scan), UNLABELLED)))
    # Compile the kernels now, so that no case includes that time.
    village = generate_village(0, size=32)
    fewpoint.Segmenter().fill(village.with_labels(sample_clicks(np.asarray(village.labels), CLICKS_PER_CLASS)))


def write_formats(size: str) -> None:
    """Write truth.laz in every other format. In a mesh, each three consecutive points are a triangle."""
    import pye57

    truth = fewpoint.read("truth.laz")
    cloud = PointCloud(truth.xyz.round(4), truth.rgb, truth.labels)
    for suffix in ("las", "ply", "pcd", "npy", "csv"):
        fewpoint.write(f"truth.{suffix}", cloud)

    point_count = len(cloud) // 3 * 3
    xyz = cloud.xyz[:point_count]
    faces = np.arange(point_count).reshape(-1, 3)
    xyz_intensity = np.insert(xyz, 3, 0.5, axis=1)
    with pye57.E57("truth.e57", "w") as file:
        file.write_scan_raw({f"cartesian{axis}": values for axis, values in zip("XYZ", xyz.T, strict=True)})
    xyz_intensity.astype("<f4").tofile("truth.bin")
    _write_tables("truth.pts", f"{point_count}\n", (xyz_intensity, "%.4f"))
    _write_tables("truth.ptx", f"{point_count}\n1\n{IDENTITY_PTX_POSE}\n", (xyz_intensity, "%.4f"))
    _write_tables("truth.off", f"OFF\n{point_count} {len(faces)} 0\n", (xyz, "%.4f"), (faces, "3 %d %d %d"))
    _write_tables("truth.obj", "", (xyz, "v %.4f %.4f %.4f"), (faces + 1, "f %d %d %d"))
    triangles = np.zeros(len(faces), STL_TRIANGLE)
    triangles["corners"] = xyz[faces]
    Path("truth.stl").write_bytes(bytes(STL_HEADER_SIZE) + len(faces).to_bytes(4, "little") + triangles.tobytes())


def write_village(size: str) -> None:
    """Write a village with its own classes, of about as many points as the scan of this size."""
    fewpoint.write("village.laz", generate_village(SCAN_SEED, *VILLAGE_SIZES[size]))


def write_small_files(size: str) -> None:
    Path("many").mkdir()
    for index in range(SMALL_FILE_COUNT):
        fewpoint.write(f"many/{index}.laz", replace(generate_room(SCAN_SEED + 1 + index, density=80), labels=None))


def write_shapes(size: str) -> None:
    """Write stools/known and stools/new, and the known ones again as the two classes of sorted/."""
    for directory in ("stools/known", "stools/new", "sorted/a", "sorted/b"):
        Path(directory).mkdir(parents=True)
    for seed in range(KNOWN_SHAPE_COUNT + NEW_SHAPE_COUNT):
        is_known = seed < KNOWN_SHAPE_COUNT
        path = f"stools/{'known' if is_known else 'new'}/{seed}.ply"
        fewpoint.write(path, generate_stool(seed, SHAPE_POINT_COUNTS[size], True))
        if is_known:
            shutil.copy(path, "sorted/a" if seed < KNOWN_SHAPE_COUNT // 2 else "sorted/b")


def write_seg_pn_weights(size: str) -> None:
    from fewpoint.datasets.scan_blocks import load_scan_blocks
    from fewpoint.io import ReadOptions
    from fewpoint.networks.seg_pn import SegPNConfig
    from fewpoint.training.seg_pn import train_seg_pn

    blocks, classes = load_scan_blocks([Path("example.laz"), Path("truth.laz")], ReadOptions())
    train_seg_pn(blocks, classes, Path("seg-pn.weights"), SegPNConfig(), steps=1, ways=1, min_share=0)


def write_meta_3dseg_weights(size: str) -> None:
    from fewpoint.datasets.shapes import list_part_categories
    from fewpoint.training.meta_3dseg import train_meta_3dseg

    train_meta_3dseg(list_part_categories(Path("stools")), Path("meta-3dseg.weights"), preset="small", steps=1)


def _write_tables(path: str, header: str, *tables: tuple[np.ndarray, str]) -> None:
    """Write each (table, format) after the header."""
    with Path(path).open("w") as file:
        file.write(header)
        for table, row_format in tables:
            np.savetxt(file, table, row_format)
