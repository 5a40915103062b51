from pathlib import Path

import pytest

from fewpoint import FewpointError
from fewpoint.annotation.output_guard import OutputGuard, get_backup_path

OUTPUT = Path("out.laz")


def write_output(guard, content):
    with guard.stage_output(OUTPUT) as staged_path:
        staged_path.write_bytes(content)


def test_last_export_is_replaced():
    guard = OutputGuard({})
    write_output(guard, b"first")
    write_output(OutputGuard(guard.fingerprints), b"second")
    assert OUTPUT.read_bytes() == b"second"


def test_file_written_during_the_export_is_kept():
    guard = OutputGuard({})
    write_output(guard, b"first")
    with pytest.raises(FewpointError, match="another program"), guard.stage_output(OUTPUT) as staged_path:
        staged_path.write_bytes(b"second")
        OUTPUT.write_bytes(b"other")
    assert OUTPUT.read_bytes() == b"other"
    assert list(Path().iterdir()) == [OUTPUT]


def test_force_covers_only_the_content_at_startup():
    OUTPUT.write_bytes(b"old")
    guard = OutputGuard({})
    assert guard.is_protected(OUTPUT)
    guard.allow_replacement(OUTPUT)
    assert not guard.is_protected(OUTPUT)
    OUTPUT.write_bytes(b"new")
    assert guard.is_protected(OUTPUT)


def test_backup_path_is_unused():
    Path("out.kept-1.laz").touch()
    assert get_backup_path(OUTPUT) == Path("out.kept-2.laz")
