from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fewpoint.datasets.episodes import EpisodeSampler
from fewpoint.datasets.rooms import get_fold_classes, load_blocks
from fewpoint.io.archive import load_archive
from fewpoint.networks.seg_pn import SegPNConfig, restore_seg_pn
from fewpoint.training.episode_cache import EpisodeCache, EpisodeCachePool
from fewpoint.training.loop import create_step_generators, run_step
from fewpoint.training.seg_pn import create_trainer, split_episodes

from support import compute_miou, invoke_command, read_labels, run_command, run_failing_command

BATCHED_DEVICE = "cuda" if torch.cuda.is_available() else "torch"


@pytest.fixture
def small_episodes(monkeypatch):
    monkeypatch.setattr("fewpoint.datasets.episodes.EPISODE_POINT_COUNT", 128)


@pytest.mark.usefixtures("small_episodes")
@pytest.mark.parametrize("cache_option", ["", "--cached-points 64"])
def test_interrupted_run_resumes_to_the_same_weights(room_directory, cache_option, monkeypatch):
    def run_until_step_7(trainer, step):
        if step == 7:
            raise KeyboardInterrupt
        run_step(trainer, step)

    line = f"train seg-pn --dataset s3dis --fold 0 --head quest {cache_option} --steps 10 {room_directory} -o"
    run_command(line, "uninterrupted")
    with monkeypatch.context() as patch:
        patch.setattr("fewpoint.training.loop.run_step", run_until_step_7)
        assert invoke_command(line, "resumed").exit_code != 0
    assert not Path("resumed").exists()
    assert "with seed 0, got 1" in run_failing_command(line, "resumed", "--seed", 1)
    assert "Resuming" in run_command(line, "resumed").stderr
    expected, actual = (load_archive(name, "seg-pn weights") for name in ("uninterrupted", "resumed"))
    assert all(np.allclose(actual.arrays[name], array, atol=1e-5) for name, array in expected.arrays.items())
    assert not set(expected.metadata["classes"]) & set(get_fold_classes("s3dis", 0).values())
    assert not Path("resumed.checkpoint").exists()


@pytest.mark.usefixtures("small_episodes")
@pytest.mark.parametrize("protocol", ["fair", "published"])
def test_cached_features_belong_to_their_points_and_are_encoded_once(room_directory, protocol, monkeypatch):
    encoded_blocks = []

    def encode_positions(blocks):
        encoded_blocks.extend(blocks)
        return [torch.tensor(block.xyz) for block in blocks]

    monkeypatch.setattr("fewpoint.training.episode_cache.rotate_and_jitter", lambda xyz, rng: xyz)
    network = SimpleNamespace(encoder=SimpleNamespace(output_width=3), encode_blocks=encode_positions)
    blocks = load_blocks(room_directory, "s3dis")
    episodes = EpisodeSampler(blocks, get_fold_classes("s3dis", 1), shots=2, protocol=protocol)
    cache = EpisodeCache(network, episodes, 40, seed=0)
    episode, features = cache.sample_episode(episodes, np.random.default_rng(0))
    expected = [block.xyz for block in (*episode.support, *episode.queries)]
    np.testing.assert_allclose(torch.stack(features), expected, atol=2e-3)
    assert [len(block.xyz) for block in encoded_blocks] == [128] * 6
    cache.sample_episode(episodes, np.random.default_rng(0))
    assert len(encoded_blocks) == 6


def test_runs_share_caches_only_with_the_same_encoder_and_blocks(room_directory):
    blocks = load_blocks(room_directory, "s3dis")
    pool = EpisodeCachePool()

    def select_cache(blocks, fold=0, **network_options):
        network = SegPNConfig("quest", **network_options).create_network("cpu")
        return pool.select_caches(network, [EpisodeSampler(blocks, get_fold_classes("s3dis", fold))], 64, 0)[0]

    cache = select_cache(blocks)
    assert select_cache(list(blocks), fold=1, terms="self", pooling=8) is cache
    reversed_cache = select_cache(blocks[::-1])
    assert reversed_cache is not cache
    assert select_cache(blocks[::-1], encoder={"scale": 10}) is not reversed_cache


def test_options_of_quest_are_refused_for_the_correction(room_directory):
    assert "got --head correction" in run_failing_command("train seg-pn --cached-points 64 -o out", room_directory)


@pytest.mark.usefixtures("small_episodes")
def test_paper_forms_are_stored_with_the_weights(room_directory):
    forms = "--paper-form head --paper-form embedding"
    run_command(f"train seg-pn --dataset s3dis --fold 0 --head quest {forms} --steps 1 -o out", room_directory)
    network = restore_seg_pn(load_archive("out", "seg-pn weights"), "cpu", has_background_class=True)
    assert (network.terms, network.encoder.uses_paper_embedding, network.encoder.uses_paper_edges) == (
        "paper",
        True,
        False,
    )


@pytest.mark.usefixtures("village_files", "small_episodes")
@pytest.mark.parametrize(("head", "min_miou"), [("correction", 40), ("quest", 5)])
def test_weights_from_own_scans_label_whole_scans(head, min_miou, truth):
    run_command(f"train seg-pn example.laz truth.laz --head {head} --steps 6 -o own.weights")
    run_command("fit example.laz --method seg-pn --weights own.weights -o a.model")
    Path("own.weights").unlink()
    run_command("segment scan.laz --model a.model -o out.laz")
    assert compute_miou(read_labels("out.laz"), truth.labels) > min_miou


@pytest.mark.usefixtures("small_episodes")
@pytest.mark.parametrize("cached_points", [None, 64])
def test_batched_device_gives_the_losses_of_the_cpu(room_directory, cached_points, monkeypatch):
    monkeypatch.setattr(
        "fewpoint.networks.quest.Quest.get_batch_size", lambda self: 8 if self.encoder.device != "cpu" else 1
    )
    split = split_episodes(load_blocks(room_directory, "s3dis"), get_fold_classes("s3dis", 1))

    def compute_losses(device):
        trainer = create_trainer(split, SegPNConfig("quest", encoder={"width": 12}), 3, 0, device, cached_points)
        return [trainer.compute_loss(step, create_step_generators(0, step)[0]).item() for step in range(3)]

    expected = compute_losses("cpu")
    assert len(set(expected)) == 3
    assert compute_losses(BATCHED_DEVICE) == pytest.approx(expected, rel=0.01)
