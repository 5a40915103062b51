import os
import subprocess
import sys

import pytest

from io_samples import make_las

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses fork and /proc")

FORK_SCRIPT = """
import multiprocessing

def copy_file(path):
    import fewpoint
    fewpoint.write(path, fewpoint.read("scan.laz"))

{parent_statement}
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply_async(copy_file, ["child.laz"]).get(timeout=120)
copy_file("parent.laz")
assert open("child.laz", "rb").read() == open("parent.laz", "rb").read()
"""

THREAD_SCRIPT = """
import os, sys
import fewpoint
from fewpoint.io import CloudFile
from fewpoint.io.summary import summarize_file

cloud = fewpoint.read("scan.laz")
fewpoint.write("out.laz", cloud)
summarize_file(CloudFile("out.laz"))
assert len(os.listdir("/proc/self/task")) == 1
fewpoint.write("out.csv", cloud[:10])
import pyarrow
assert pyarrow.cpu_count() == pyarrow.io_thread_count() == 1
assert "numba" not in sys.modules
"""


def run_script(script, thread_count):
    make_las(60_000).write("scan.laz")  # two compressed chunks
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    environment |= {"NUMBA_NUM_THREADS": str(thread_count), "OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("parent_statement", ["copy_file('first.laz')", "import laspy; laspy.read('scan.laz')"])
def test_laz_is_read_and_written_after_fork(parent_statement):
    run_script(FORK_SCRIPT.format(parent_statement=parent_statement), thread_count=2)


def test_thread_limit_applies_to_lazrs_and_arrow():
    run_script(THREAD_SCRIPT, thread_count=1)
