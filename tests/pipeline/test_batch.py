"""Planning, resuming and publishing, with a task that needs no model."""

import errno
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import fewpoint
from fewpoint.io import ReadOptions
from fewpoint.pipeline.batch import BatchOptions, open_batch
from fewpoint.pipeline.writer import ChunkPrediction, ScanWriter

from support import list_files, read_labels

NAMES = ["a.las", "b.las", "c.las"]


@dataclass(frozen=True)
class ConstantTask:
    code: int = 5

    def __call__(self, job):
        writer = ScanWriter(job, [self.code])
        return writer.write(lambda cloud, start: ChunkPrediction(np.full(len(cloud), self.code)))


def write_scan(name, seed=0, x_offset=0):
    xyz = np.random.default_rng(seed).random((500, 3)) * [10, 10, 1] + [x_offset, 0, 0]
    fewpoint.write(Path("scans", name), fewpoint.PointCloud(xyz))


@pytest.fixture(autouse=True)
def scan_files():
    Path("scans").mkdir()
    Path("a.model").write_text("first")
    for name in NAMES:
        write_scan(name)


def run_batch(task=None, output="out", read_options=None, inputs=("scans",), **options):
    """Return the outcomes by file name."""
    task = task or ConstantTask()
    batch_options = BatchOptions(output, **options)
    with open_batch(inputs, batch_options, read_options or ReadOptions(up="z"), [Path("a.model")]) as batch:
        return {outcome.input_path.name: outcome for outcome in batch.run(task, task, lambda scan: 2.0)}


def list_written(outcomes):
    assert not [outcome.error for outcome in outcomes.values() if outcome.error]
    return sorted(name for name, outcome in outcomes.items() if outcome.result)


def read_contents(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


@pytest.fixture(params=["attributes", "cache"])
def record_storage(request, monkeypatch):
    def refuse_attribute(*arguments):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    if request.param == "cache":
        monkeypatch.setattr(os, "setxattr", refuse_attribute, raising=False)


@pytest.mark.usefixtures("record_storage")
def test_resume_writes_only_what_is_missing_or_outdated():
    assert list_written(run_batch()) == NAMES
    assert list_written(run_batch(resume=True)) == []
    Path("out/a.las").unlink()
    write_scan("b.las", seed=1)
    Path("a.model").write_text("first")
    assert list_written(run_batch(resume=True)) == ["a.las", "b.las"]
    run_batch(output="unbroken")
    assert read_contents("out") == read_contents("unbroken")


@pytest.mark.usefixtures("record_storage")
def test_resume_redoes_the_outputs_of_another_model_or_other_options():
    run_batch()
    Path("a.model").write_text("other")
    assert list_written(run_batch(resume=True)) == NAMES
    assert list_written(run_batch(ConstantTask(6), resume=True)) == NAMES
    assert set(read_labels("out/a.las")) == {6}
    assert list_written(run_batch(ConstantTask(6), read_options=ReadOptions(up="y"), resume=True)) == NAMES


@pytest.mark.parametrize("size", [0, 1000])
def test_resume_completes_a_truncated_output(size):
    run_batch()
    expected = read_contents("out")
    os.truncate("out/b.las", size)
    assert list_written(run_batch(resume=True)) == ["b.las"]
    assert read_contents("out") == expected


@pytest.mark.parametrize("is_edited_output", [False, True])
def test_resume_keeps_a_file_that_it_did_not_write(is_edited_output):
    Path("out").mkdir()
    if is_edited_output:
        run_batch()
    Path("out/b.las").write_bytes(Path("scans/b.las").read_bytes())
    outcomes = run_batch(resume=True)
    assert "`force=True`" in outcomes.pop("b.las").error
    assert list_written(outcomes) == ([] if is_edited_output else ["a.las", "c.las"])
    assert Path("out/b.las").read_bytes() == Path("scans/b.las").read_bytes()
    assert list_written(run_batch(resume=True, force=True)) == ["b.las"]


def test_resume_keeps_the_output_of_another_scan_with_the_same_name():
    run_batch()
    Path("scans").rename("moved")
    assert list_written(run_batch(inputs=["moved"], resume=True)) == []
    Path("scans").mkdir()
    write_scan("a.las", seed=1)
    Path("scans").rename("south")
    assert "left as it is" in run_batch(inputs=["south"], resume=True)["a.las"].error


def test_resume_adopts_an_identical_output_that_has_no_record():
    run_batch(output="elsewhere")
    shutil.copytree("elsewhere", "out", copy_function=shutil.copyfile)
    inode = Path("out/a.las").stat().st_ino
    assert list_written(run_batch(resume=True)) == NAMES
    assert Path("out/a.las").stat().st_ino == inode
    assert list_written(run_batch(resume=True)) == []


def test_resume_redoes_a_tile_whose_neighbor_changed():
    for index, name in enumerate(NAMES):
        write_scan(name, x_offset=10 * index)
    run_batch()
    os.utime("scans/c.las", (0, 0))
    assert list_written(run_batch(resume=True)) == ["b.las", "c.las"]
    assert list_written(run_batch(resume=True, adjoining=False)) == NAMES


def test_resume_in_place_needs_force_and_repeats_nothing():
    with pytest.raises(fewpoint.FewpointError, match="`force=True`"):
        run_batch(output="scans", resume=True)
    assert list_written(run_batch(output="scans", resume=True, force=True)) == NAMES
    assert list_written(run_batch(output="scans", resume=True, force=True)) == []


def test_resume_planning_is_linear_in_the_file_count(monkeypatch):
    def count_path_comparisons(file_count):
        for index in range(file_count):
            shutil.copyfile("scans/a.las", f"scans/{index}.las")
        comparisons = []
        with monkeypatch.context() as patch:
            patch.setattr(Path, "__eq__", lambda left, right: comparisons.append(1) or str(left) == str(right))
            patch.setattr("fewpoint.pipeline.batch.Batch._run_jobs", lambda *arguments: [])
            run_batch(resume=True)
        return len(comparisons)

    assert count_path_comparisons(200) <= 5 * count_path_comparisons(50) + 100


def test_a_single_output_has_nothing_beside_it():
    Path("out").mkdir()
    run_batch(inputs=["scans/a.las"], output="out/a.las", resume=True)
    assert list(Path("out").iterdir()) == [Path("out/a.las")]


def test_interleaved_identical_runs_both_succeed():
    class InterruptedTask(ConstantTask):
        def __call__(self, job):
            result = super().__call__(job)
            if job.output_path.name == "a.las":  # its output is staged, and not yet published
                assert list_written(run_batch()) == NAMES
            return result

    assert list_written(run_batch(InterruptedTask())) == NAMES
    assert sorted(read_contents("out")) == NAMES


def test_a_file_that_appears_during_the_run_is_kept():
    def write_other_file(job):
        job.output_path.write_text("from another program")
        return ConstantTask()(job)

    assert "left as it is" in run_batch(write_other_file)["a.las"].error
    assert Path("out/a.las").read_text() == "from another program"


@pytest.mark.parametrize("error", [fewpoint.FewpointError("refused"), MemoryError(), KeyError("bug")])
def test_a_failure_stops_no_other_file(error):
    def fail_on_second_file(job):
        result = ConstantTask()(job)
        if job.output_path.name == "b.las":
            raise error
        return result

    Path("scans/corrupt.las").write_bytes(b"LASF")
    Path("scans/readme.txt").write_text("Flown in May.")
    outcomes = run_batch(fail_on_second_file)
    assert outcomes.pop("b.las").error.startswith("scans/b.las: ")
    assert outcomes.pop("corrupt.las").error.startswith("scans/corrupt.las: ")
    assert list_written(outcomes) == sorted(read_contents("out")) == ["a.las", "c.las"]


def test_scratch_files_go_where_asked_and_are_removed():
    def report_scratch_parent(job):
        ConstantTask()(job)
        return job.runner.scratch_directory.parent

    Path("fast").mkdir()
    before = list_files()
    assert run_batch(report_scratch_parent, scratch=Path("fast"))["a.las"].result == Path("fast").absolute()
    assert {path for path in list_files() - before if ".cache" not in path.parts} == {Path("out", n) for n in NAMES}
    assert not list(Path("fast").iterdir())
