from pathlib import Path
from types import SimpleNamespace

import numpy as np

from fewpoint.benchmarks.ablation_tables import build_tables
from fewpoint.benchmarks.feature_map import compute_tsne

from shape_support import write_part_categories, write_solid_classes
from support import run_command, run_failing_command


def test_tables_are_printed_and_a_second_run_reuses_the_results(room_directory, monkeypatch):
    monkeypatch.setattr("fewpoint.datasets.episodes.EPISODE_POINT_COUNT", 128)
    monkeypatch.setattr("fewpoint.benchmarks.ablations.WAYS_AND_SHOTS", [(2, 1)])
    monkeypatch.setattr("fewpoint.benchmarks.feature_map.BLOCKS_PER_CLASS", 2)
    command = f"benchmark ablations --s3dis {room_directory} -o study --episodes 1 --steps 1 --cached-points 64"
    command += "".join(f" --table {name}" for name in ("seg-pn-colour", "efficiency", "bias", "similarity", "tsne"))
    report = run_command(command).stdout
    assert "| Position and colour |" in report
    assert "| 242,148 |" in report
    assert "| 2-way 1-shot |" in report
    assert {path.name for path in Path("study").glob("*.png")} == {"similarity.png", "tsne.png"}
    assert len(list(Path("study/runs").glob("*.weights"))) == 4  # for each fold, with and without color
    assert run_command(command).stdout == report  # which includes the measured speeds


def test_object_tables_need_no_rooms(monkeypatch):
    monkeypatch.setattr("fewpoint.benchmarks.ablations.OBJECT_METHODS", ["fused"])
    monkeypatch.setattr("fewpoint.benchmarks.ablation_objects.FEW_SHOT_WAYS_AND_SHOTS", [(2, 1)])
    monkeypatch.setattr("fewpoint.benchmarks.ablation_objects.FEW_SHOT_EPISODE_COUNT", 1)
    write_solid_classes("solids")
    write_part_categories("parts")
    report = run_command("benchmark ablations --modelnet solids --shapenet parts -o study").stdout
    assert "| | modelnet | modelnet, shapes a second | shapenet |" in report
    assert "| | 2-way 1-shot |\n|---|---|\n| fused | 100.0 |" in report


def test_tsne_keeps_clusters_apart():
    clusters = np.arange(90) % 3
    positions = compute_tsne(8 * np.eye(10)[clusters] + np.random.default_rng(0).normal(size=(90, 10)))
    nearest = np.linalg.norm(positions[:, None] - positions, axis=2).argsort(1)[:, :10]
    assert (clusters[nearest] == clusters[:, None]).all()


def test_every_training_free_variant_creates_a_method():
    context = SimpleNamespace(dataset="scannet", fold=0, device="cpu")
    variants = [experiment.variant for table in build_tables(["scannet"]).values() for experiment in table.values()]
    assert all(callable(variant.create_method(context).fit) for variant in variants if not variant.is_trained)


def test_an_unknown_table_is_refused(room_directory):
    assert "got 'depth'" in run_failing_command(f"benchmark ablations --s3dis {room_directory} -o study --table depth")


def test_method_and_fold_select_rows_and_columns(room_directory, monkeypatch):
    monkeypatch.setattr("fewpoint.datasets.episodes.EPISODE_POINT_COUNT", 128)
    monkeypatch.setattr("fewpoint.benchmarks.ablation_tables.WAYS_AND_SHOTS", [(2, 1)])
    command = f"benchmark ablations --s3dis {room_directory} -o study --episodes 1 --cached-points 64 --method seg-nn"
    _, _, header, _, row = run_command(f"{command} --table s3dis --fold 1").stdout.strip().splitlines()
    assert header == "| | Fold 1 | Mean | ± | Episodes | Episodes a second |"
    assert row.startswith("| seg-nn, 2-way 1-shot |")
    assert "got 'pooling'" in run_failing_command(f"{command} --table pooling")


def test_rows_with_the_default_encoder_are_one_experiment():
    tables = build_tables(["s3dis"])
    assert tables["layers"]["3"] == tables["theta"]["30"] == tables["s3dis"]["seg-nn, 2-way 1-shot"]
    assert tables["seg-pn-d"]["10"] == tables["pooling"]["32"] != tables["seg-pn-d"]["20"]
