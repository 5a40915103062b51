"""The Python calls that `benchmark speed` times. Each function does the set-up, and returns the call to time."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import fewpoint
from fewpoint.benchmarks.speed.inputs import generate_episodes, generate_query_blocks, read_directory
from fewpoint.classifiers.blocks import predict_episode_scores
from fewpoint.methods.registry import MethodOptions, create_method

Workload = Callable[[], object]

EPISODE_CLASS_COUNT = 3  # two ways and the background


def prepare_read(path: str) -> Workload:
    return lambda: fewpoint.read(path)


def prepare_write(input_path: str, output_path: str) -> Workload:
    cloud = fewpoint.read(input_path)
    relabelled = cloud.with_labels(np.asarray(cloud.labels) + 1)
    return lambda: fewpoint.write(output_path, relabelled)


def prepare_fit(method: str, weights: str | None) -> Workload:
    example = fewpoint.read("example.laz")
    model = fewpoint.Segmenter(method, weights=weights)
    return lambda: model.fit(example)


def prepare_segment(method: str, weights: str | None) -> Workload:
    example, scan = fewpoint.read("example.laz"), fewpoint.read("scan.laz")
    model = fewpoint.Segmenter(method, weights=weights)
    return lambda: model.fit(example).predict(scan)


def prepare_fill(method: str, weights: str | None) -> Workload:
    clicks = fewpoint.read("clicks.laz")
    model = fewpoint.Segmenter(method, weights=weights)
    return lambda: model.fill(clicks)


def prepare_function(name: str, path: str) -> Workload:
    """Time a public function that takes one cloud."""
    cloud = fewpoint.read(path)
    return lambda: getattr(fewpoint, name)(cloud)


def prepare_instances(code: int) -> Workload:
    village = fewpoint.read("village.laz")
    return lambda: fewpoint.InstanceSegmenter(classes=[code]).predict(village)


def prepare_small_files() -> Workload:
    example, scans = fewpoint.read("example.laz"), read_directory("many")
    return lambda: list(map(fewpoint.Segmenter().fit(example).predict, scans))


def prepare_suggest() -> Workload:
    clicks = fewpoint.read("clicks.laz")
    return lambda: fewpoint.Segmenter().suggest(clicks)


def prepare_click() -> Workload:
    from fewpoint.benchmarks.click_latency import create_click_callback

    return create_click_callback(Path("clicks.laz"), Path("out/page.laz"))


def prepare_evaluate() -> Workload:
    truth = np.asarray(fewpoint.read("truth.laz").labels)
    return lambda: fewpoint.evaluate(truth[::-1], truth)


def prepare_parts(method: str, weights: str | None) -> Workload:
    model = fewpoint.PartSegmenter(method, weights=weights).fit(read_directory("stools/known"))
    shapes = read_directory("stools/new")
    return lambda: model.predict(shapes)


def prepare_classification(method: str) -> Workload:
    first_class, second_class = read_directory("sorted/a"), read_directory("sorted/b")
    names = ["a"] * len(first_class) + ["b"] * len(second_class)
    model = fewpoint.ShapeClassifier(method).fit(first_class + second_class, names)
    shapes = read_directory("stools/new")
    return lambda: model.predict(shapes)


def prepare_encode(device: str = "cpu") -> Workload:
    """One cloud, from a NumPy array to a NumPy array."""
    (block,) = generate_query_blocks(1)
    encoder = fewpoint.SegNNEncoder(device=device)
    return lambda: encoder.encode(block.xyz, block.rgb)


def prepare_episodes(method: str, episode_count: int = 1, device: str = "cpu") -> Workload:
    episodes = generate_episodes(episode_count)
    supports = [episode.support for episode in episodes]
    queries = [episode.queries for episode in episodes]
    block_method = create_method(method, "blocks", MethodOptions(device=device, has_background_class=True))
    return lambda: predict_episode_scores(block_method, supports, queries, EPISODE_CLASS_COUNT)
