"""`benchmark speed --device cuda`: the papers' methods on a GPU, beside the CPU path and the literal form."""

import math
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

import fewpoint
from fewpoint.backends.cuda.devices import DISABLE_TRITON_VARIABLE, get_torch_device
from fewpoint.benchmarks.speed.cases import select_cases
from fewpoint.benchmarks.speed.inputs import EXAMPLE_SEED, SCAN_SEED, generate_query_blocks, generate_scene
from fewpoint.benchmarks.speed.runner import Row
from fewpoint.benchmarks.speed.timing import measure_call
from fewpoint.benchmarks.speed.torch_workloads import (
    PART_POINT_COUNT,
    prepare_literal_episode,
    prepare_literal_point_nn,
    prepare_literal_seg_nn,
    prepare_meta_3dseg_training,
    prepare_seg_pn_training,
)
from fewpoint.benchmarks.speed.workloads import Workload, prepare_encode, prepare_episodes
from fewpoint.core.progress import track_progress
from fewpoint.datasets.synthetic import generate_stool
from fewpoint.features.encoders.base import Encoder

MIN_CALL_SECONDS = 0.5
SHAPE_COUNT = 64
EXAMPLE_SHAPE_COUNT = 10


class DeviceCase(NamedTuple):
    """Each function takes a device name."""

    name: str
    prepare: Callable[[str], Workload]
    prepare_literal: Callable[[str], Workload] | None = None


class Variant(NamedTuple):
    """A column of the table."""

    title: str
    device: str
    uses_triton: bool = True
    is_literal: bool = False


def _prepare_batch_encoding(encoder_type: Callable[..., Encoder], cloud_count: int, device: str) -> Workload:
    """The inputs and the features stay on the device."""
    encoder = encoder_type(device=device)
    blocks = generate_query_blocks(cloud_count)
    xyz = encoder.backend.to_device(np.array([block.xyz for block in blocks]))
    rgb = encoder.backend.to_device(np.array([block.rgb for block in blocks]))
    return lambda: encoder.encode(xyz, rgb)


def _prepare_segment(method: str, device: str) -> Workload:
    example, scan = generate_scene("small", EXAMPLE_SEED), generate_scene("small", SCAN_SEED)
    return lambda: fewpoint.Segmenter(method, device=device).fit(example).predict(scan)


def _prepare_parts(method: str, device: str) -> Workload:
    shapes = [generate_stool(seed, PART_POINT_COUNT) for seed in range(SHAPE_COUNT)]
    model = fewpoint.PartSegmenter(method, device=device).fit(shapes[:EXAMPLE_SHAPE_COUNT])
    return lambda: model.predict(shapes)


def _prepare_classification(method: str, device: str) -> Workload:
    shapes = [generate_stool(seed, PART_POINT_COUNT) for seed in range(SHAPE_COUNT)]
    names = np.arange(EXAMPLE_SHAPE_COUNT) % 2
    model = fewpoint.ShapeClassifier(method, device=device).fit(shapes[:EXAMPLE_SHAPE_COUNT], names)
    return lambda: model.predict(shapes)


_prepare_seg_nn = partial(_prepare_batch_encoding, fewpoint.SegNNEncoder)
_prepare_point_nn = partial(_prepare_batch_encoding, fewpoint.PointNNEncoder)
ENCODER_METHODS = ("seg-nn", "point-nn")
DEVICE_CASES = [
    DeviceCase("encode seg-nn, 1 cloud", partial(_prepare_seg_nn, 1), partial(prepare_literal_seg_nn, 1)),
    DeviceCase("encode seg-nn, 16 clouds", partial(_prepare_seg_nn, 16), partial(prepare_literal_seg_nn, 16)),
    DeviceCase("encode seg-nn, 64 clouds", partial(_prepare_seg_nn, 64)),
    DeviceCase("encode seg-nn, 1 cloud as NumPy arrays", prepare_encode),
    DeviceCase("encode point-nn, 1 cloud", partial(_prepare_point_nn, 1), prepare_literal_point_nn),
    DeviceCase("encode point-nn, 16 clouds", partial(_prepare_point_nn, 16)),
    DeviceCase("episode seg-nn", partial(prepare_episodes, "seg-nn", 1), prepare_literal_episode),
    DeviceCase("episode point-nn", partial(prepare_episodes, "point-nn", 1)),
    DeviceCase("32 episodes seg-nn", partial(prepare_episodes, "seg-nn", 32)),
    *(DeviceCase(f"segment {method}", partial(_prepare_segment, method)) for method in ENCODER_METHODS),
    *(DeviceCase(f"parts {method}, 64 shapes", partial(_prepare_parts, method)) for method in ENCODER_METHODS),
    *(
        DeviceCase(f"classify {method}, 64 shapes", partial(_prepare_classification, method))
        for method in ENCODER_METHODS
    ),
    DeviceCase("train correction, 93 steps", partial(prepare_seg_pn_training, "correction", 93)),
    DeviceCase("train QUEST, 32 steps", partial(prepare_seg_pn_training, "quest", 32)),
    DeviceCase("train Meta-3DSeg, 1 step", prepare_meta_3dseg_training),
]


def measure_device_speed(device: str, only: Sequence[str]) -> list[Row]:
    """Return a row for each case, with the milliseconds of each variant. `only` is as for `measure_speed`."""
    get_torch_device(device)
    cases = select_cases(DEVICE_CASES, only)
    rows: list[Row] = [{"Case": case.name} for case in cases]
    variants = [
        Variant("GPU ms", device),
        Variant("Without Triton ms", device, uses_triton=False),
        Variant("CPU ms", "cpu"),
    ]
    if any(case.prepare_literal for case in cases):
        variants.append(Variant("Literal form on the GPU ms", device, is_literal=True))
    for variant in track_progress(variants, "Variants"):
        # A new process has chosen no back end yet, and has no threads left from another variant.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            durations = executor.submit(_measure_variant, variant, only).result()
        for row, seconds in zip(rows, durations, strict=True):
            if seconds is not None:
                row[variant.title] = 1000 * seconds
    return rows


def _measure_variant(variant: Variant, only: Sequence[str]) -> list[float | None]:
    """Return each case's seconds, or None where it has no such variant."""
    if not variant.uses_triton:
        os.environ[DISABLE_TRITON_VARIABLE] = "1"
    torch_device = get_torch_device(variant.device)

    def measure_workload(workload: Workload) -> float:
        def run_to_completion() -> None:
            workload()
            if torch_device.type == "cuda":
                torch.cuda.synchronize(torch_device)

        return measure_call(run_to_completion, MIN_CALL_SECONDS, max_warm_up_seconds=math.inf)

    preparers = (
        case.prepare_literal if variant.is_literal else case.prepare for case in select_cases(DEVICE_CASES, only)
    )
    return [None if prepare is None else measure_workload(prepare(variant.device)) for prepare in preparers]
