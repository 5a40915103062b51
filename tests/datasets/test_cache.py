import errno
import os
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from fewpoint.datasets.cache import load_cached_array


@pytest.fixture
def source():
    path = Path("numbers.txt")
    path.write_text("1 2 3")
    return path


@pytest.fixture
def parse():
    return Mock(side_effect=lambda paths: np.loadtxt(paths[0]))


def list_cache_files():
    return list(Path(os.environ["XDG_CACHE_HOME"], "fewpoint").iterdir())


def test_a_source_is_parsed_again_only_after_it_changes(source, parse):
    for _ in range(2):
        assert load_cached_array([source], parse).tolist() == [1, 2, 3]
    assert parse.call_count == 1
    source.write_text("4 5")
    assert load_cached_array([source], parse).tolist() == [4, 5]


@pytest.mark.parametrize("error_code", [errno.ENOSPC, errno.EROFS, errno.EACCES])
def test_a_failed_cache_write_is_not_an_error(source, parse, monkeypatch, error_code):
    monkeypatch.setattr(np, "save", Mock(side_effect=OSError(error_code, os.strerror(error_code))))
    assert load_cached_array([source], parse).tolist() == [1, 2, 3]
    assert not list_cache_files()


def test_a_cache_directory_that_cannot_be_created_is_not_an_error(source, parse, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(source.resolve()))
    assert load_cached_array([source], parse).tolist() == [1, 2, 3]


@pytest.mark.parametrize("byte_count", [0, 20, 130])
def test_a_truncated_cache_file_is_replaced(source, parse, byte_count):
    load_cached_array([source], parse)
    (cache_path,) = list_cache_files()
    os.truncate(cache_path, byte_count)
    assert load_cached_array([source], parse).tolist() == [1, 2, 3]
    assert np.load(cache_path).tolist() == [1, 2, 3]
