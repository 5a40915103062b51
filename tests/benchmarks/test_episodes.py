import json
from pathlib import Path

import numpy as np
import pytest

from fewpoint.benchmarks.episodes import resolve_episode_method, run_episodes
from fewpoint.datasets.episodes import EpisodeSampler
from fewpoint.datasets.rooms import get_fold_classes, load_blocks
from fewpoint.networks.seg_pn import SegPNConfig
from fewpoint.training.seg_pn import train_seg_pn

from support import run_command, run_failing_command

BENCHMARK = "benchmark episodes --dataset s3dis --fold 0"


@pytest.fixture(scope="module")
def blocks(room_directory):
    return load_blocks(room_directory, "s3dis")


@pytest.fixture(autouse=True)
def use_small_episodes(monkeypatch):
    monkeypatch.setattr("fewpoint.datasets.episodes.EPISODE_POINT_COUNT", 256)


def assert_nearly_equal(actual, expected):
    assert np.mean(np.array(actual) == expected) > 0.995  # sums in another order round differently


@pytest.mark.parametrize(
    ("name", "head"),
    [("fused", None), ("seg-nn", None), ("point-nn", None), ("seg-pn", "correction"), ("seg-pn", "quest")],
)
def test_predictions_do_not_depend_on_the_order_of_blocks_or_classes(name, head, blocks):
    weights_path = Path("test.weights") if head else None
    if head:
        train_seg_pn(blocks, get_fold_classes("s3dis", 1), weights_path, SegPNConfig(head), steps=5)
    method = resolve_episode_method(name, weights_path)
    support, queries, truth, _ = EpisodeSampler(blocks, get_fold_classes("s3dis", 0), shots=2).sample_episode(
        np.random.default_rng(0)
    )
    expected = np.array(method(support, queries, 2))
    assert expected.shape == np.shape(truth)
    assert len(np.unique(expected)) > 1

    assert_nearly_equal(method(support, queries[::-1], 2), expected[::-1])
    assert_nearly_equal(method(support, queries[:1], 2), expected[:1])
    assert_nearly_equal(method([support[index] for index in (1, 0, 3, 2)], queries, 2), expected)
    swapped_classes = np.array([0, 2, 1])
    swapped_support = [block._replace(classes=swapped_classes[block.classes]) for block in support[::-1]]
    assert_nearly_equal(method(swapped_support, queries, 2), swapped_classes[expected])


def test_batched_episodes_score_as_single_episodes_do(blocks):
    method = resolve_episode_method("seg-nn")
    sampler = EpisodeSampler(blocks, {0: "ceiling", 8: "chair"})
    batched = run_episodes(method, sampler, 3)
    single = run_episodes(lambda *episode: method(*episode), sampler, 3)
    assert batched["classes"] == pytest.approx(single["classes"], abs=0.1)


def test_the_report_depends_only_on_the_seed(room_directory):
    command = f"{BENCHMARK} --episodes 2 --json --pictures pictures"
    first, repeated, other_seed = (
        json.loads(run_command(command, room_directory, "--seed", seed).stdout) for seed in (0, 0, 1)
    )
    assert first["miou"] == repeated["miou"] != other_seed["miou"]
    assert first["interval"][0] <= first["miou"] <= first["interval"][1]
    assert first["miou"] == pytest.approx(np.mean(list(first["classes"].values())))
    assert "beam" in first["left_out"]
    assert len(list(Path("pictures").glob("*.png"))) > 1


def test_a_user_function_is_scored_and_validated(room_directory):
    Path("user_methods.py").write_text(
        "def predict_background(support, queries, ways):\n    return [0 * query.xyz[:, 0] for query in queries]\n"
        "def predict_nothing(support, queries, ways):\n    return []\n"
    )
    command = f"{BENCHMARK} --episodes 1 {room_directory} --method"
    assert "mIoU 0.0" in run_command(command, "user_methods:predict_background").stdout
    assert "shapes [(256,), (256,)], got []" in run_failing_command(command, "user_methods:predict_nothing")


def test_paper_form_changes_seg_nn_and_is_refused_for_other_methods(room_directory):
    command = f"{BENCHMARK} --episodes 1 --json {room_directory}"
    released, paper = (
        json.loads(run_command(command, "--method", "seg-nn", *form).stdout) for form in ([], ["--paper-form", "head"])
    )
    assert released["miou"] != paper["miou"]
    assert "got 'fused'" in run_failing_command(command, "--paper-form", "head")


def test_fused_beats_the_released_seg_nn_on_real_rooms(shared_data, monkeypatch):
    monkeypatch.setattr("fewpoint.datasets.episodes.EPISODE_POINT_COUNT", 2048)
    blocks = load_blocks(shared_data / "s3dis", "s3dis")
    samplers = [EpisodeSampler(blocks, get_fold_classes("s3dis", fold)) for fold in (0, 1)]
    mious = [run_episodes(resolve_episode_method("fused"), sampler, 2)["miou"] for sampler in samplers]
    assert np.mean(mious) > 48  # the release scores 38.4


def test_seg_nn_reproduces_the_reference_score(shared_data, monkeypatch):
    monkeypatch.setattr("fewpoint.datasets.episodes.EPISODE_POINT_COUNT", 2048)
    command = "benchmark episodes --dataset s3dis --method seg-nn --episodes 1 --json --fold"
    mious = [json.loads(run_command(command, fold, shared_data / "s3dis").stdout)["miou"] for fold in (0, 1)]
    assert np.mean(mious) == pytest.approx(38.4, abs=6)  # 30 episodes
