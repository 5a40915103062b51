import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewpoint import FewpointError
from fewpoint.annotation import edits
from fewpoint.annotation.edit_log import EditLog, ScanIdentity, StartOptions
from fewpoint.annotation.label_state import LabelSource, LabelState

PATH = Path("work.labelling")
FILE_LABELS = np.array([2] + [-1] * 11)
IDENTITY = ScanIdentity(12, 3565974752)  # that of stored/work-1.labelling
CODES = st.integers(2, 5)
POINTS = st.sets(st.integers(0, 11)).map(lambda indices: np.array(sorted(indices), np.uint32))
EDITS = st.one_of(
    st.builds(edits.LabelEdit, CODES | st.just(-1), POINTS),
    st.builds(edits.ClassEdit, CODES, st.none() | CODES, st.text(), st.just("#102030")),
    st.builds(edits.RemoveEdit, CODES),
    st.builds(edits.LockEdit, CODES, POINTS),
    st.builds(edits.UnlockEdit, CODES),
    st.builds(edits.FillEdit, st.booleans()),
)


def open_log(path=PATH, identity=IDENTITY, labels=FILE_LABELS, **options):
    edit_log, state = EditLog(path, StartOptions(**options)), LabelState(labels, {})
    try:
        edit_log.replay_edits(identity, state)
    except FewpointError:
        edit_log.close()
        raise
    return edit_log, state


def commit_edit(edit_log, state, edit):
    edit_log.append_record(edit)
    state.apply_edit(edit)


def describe_state(state):
    is_example = state.sources >= LabelSource.FILE
    assert np.array_equal(state.example_counts, np.bincount(state.class_ids[is_example], minlength=256))
    return state.get_labels().tolist(), state.sources.tolist(), list(state.classes.items()), state.is_fill_enabled


@given(st.lists(EDITS, min_size=1, max_size=8), st.binary(max_size=9).filter(lambda tail: b"\n" not in tail))
def test_edits_survive_a_kill_and_can_be_undone_and_redone(tmp_path_factory, edit_list, incomplete_line):
    path = tmp_path_factory.mktemp("work") / PATH
    edit_log, state = open_log(path)
    descriptions = [describe_state(state)]
    for edit in edit_list:
        commit_edit(edit_log, state, edit)
        descriptions.append(describe_state(state))
    edit_log.close()
    path.write_bytes(path.read_bytes() + incomplete_line)

    edit_log, state = open_log(path)
    assert describe_state(state) == descriptions[-1]
    for expected in reversed(descriptions[:-1]):
        commit_edit(edit_log, state, edits.UndoEdit())
        assert describe_state(state) == expected
    for expected in descriptions[1:]:
        commit_edit(edit_log, state, edits.RedoEdit())
        assert describe_state(state) == expected
    edit_log.close()
    assert describe_state(open_log(path)[1]) == descriptions[-1]


def test_version_1_work_opens_and_is_upgraded_by_the_first_edit():
    shutil.copy(Path(__file__).parents[1] / "stored" / "work-1.labelling", PATH)
    version_1_lines = PATH.read_text().splitlines()
    edit_log, state = open_log()
    assert state.get_labels().tolist() == [2, 7, 7] + [-1] * 9
    assert [(entry.code, entry.name) for entry in state.classes.values()] == [(2, "Class 2"), (7, "oak")]
    assert PATH.read_text().splitlines() == version_1_lines

    commit_edit(edit_log, state, edits.FillEdit(False))
    header, *lines = PATH.read_text().splitlines()
    assert json.loads(header)["version"] == 2
    assert lines[:-1] == version_1_lines[1:]


def test_large_edits_are_stored_compressed():
    labels, identity = np.full(300_000, -1), ScanIdentity(300_000, 0)
    edit_log, state = open_log(identity=identity, labels=labels)
    commit_edit(edit_log, state, edits.LabelEdit(5, np.arange(7, 300_000, 3, dtype=np.uint32)))
    edit_log.close()
    assert PATH.stat().st_size < 10_000
    assert np.array_equal(open_log(identity=identity, labels=labels)[1].get_labels(), state.get_labels())


def test_options_are_stored_and_can_be_overridden():
    edit_log, state = open_log(fresh=True, names={5: "tree"}, model="a.model")
    commit_edit(edit_log, state, edits.FillEdit(False))
    edit_log.close()
    assert open_log(preset="aerial")[0].options == StartOptions(fresh=True, names={5: "tree"}, preset="aerial")


def test_failed_write_leaves_no_record(monkeypatch):
    edit_log, state = open_log()
    commit_edit(edit_log, state, edits.FillEdit(False))
    content = PATH.read_bytes()

    def fail_to_sync(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail_to_sync)
    with pytest.raises(FewpointError, match="No space"):
        edit_log.append_record(edits.RemoveEdit(2))
    assert PATH.read_bytes() == content


def test_foreign_locked_newer_and_corrupt_work_is_refused():
    edit_log, state = open_log()
    commit_edit(edit_log, state, edits.RemoveEdit(2))
    with pytest.raises(FewpointError, match="another fewpoint label"):
        open_log()
    edit_log.close()
    with pytest.raises(FewpointError, match="another scan"):
        open_log(identity=ScanIdentity(12, 0))
    content = PATH.read_text()
    for corrupt_content, message in {
        content.replace('"version": 2', '"version": 9'): "Upgrade",
        content + '{"edit":"label","code":2,"points":[12]}\n': "line 3",
        content + '{"edit":"label","code":"2","points":[1]}\n': "line 3",
        content + '{"edit":"paint"}\n': "line 3",
        "": "line 1",
    }.items():
        PATH.write_text(corrupt_content)
        with pytest.raises(FewpointError, match=message):
            open_log()
