"""Kernels run whatever the state of the cache directory."""

import errno
import importlib
import subprocess
import sys
from pathlib import Path


def test_a_full_cache_directory_does_not_abort_the_run(monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("doubling.py").write_text("from fewpoint.core.jit import kernel\n@kernel\ndef double(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._open_for_write", raise_disk_full)
    assert importlib.import_module("doubling").double(21) == 42
    del sys.modules["doubling"]


def test_the_precompilation_steps_compile_only_what_a_run_uses():
    """A kernel with a second signature would mean that a step calls it with other types than a run does."""
    code = """
import gc, numba, pkgutil, fewpoint, fewpoint.cli
from fewpoint.datasets.synthetic import generate_village
def count_signatures():
    return sum(len(item.signatures) for item in gc.get_objects() if type(item) is numba.core.registry.CPUDispatcher)
village = generate_village(0, size=40, density=2)
fewpoint.Segmenter().fit(village).predict(village)
count = count_signatures()
for name in fewpoint.cli._PRECOMPILATION_STEPS:
    pkgutil.resolve_name(name)()
print(count, count_signatures())
"""
    before, after = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert before == after > 20
