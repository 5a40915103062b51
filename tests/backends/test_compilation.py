"""Every Triton kernel compiles ahead of time for the A100's and the H100's architectures, which needs no GPU.

The compiler runs in a process of its own, because this one may have imported Triton in interpreter mode.
"""

import json
import os
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch

import fewpoint
from fewpoint.classifiers.blocks import Block
from fewpoint.classifiers.prototypes import SegNNMethod


def compile_launched_kernels(capability):
    """Compile each kernel once for each set of flags, as the encoders launch it. Return the binaries' sizes by name."""
    from triton.backends.compiler import GPUTarget
    from triton.runtime import driver

    from fewpoint.backends.cuda.triton_backend import TritonBackend

    # The driver only names the target, so that the arguments are bound and specialized as for a real launch.
    driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda _: 0,
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
        )
    )
    binary_sizes = {}

    class CompilingBackend(TritonBackend):
        def launch(self, kernel, grid, *arguments, **constants):
            key = " ".join([kernel.__name__, *(name for name in kernel.arg_names if constants.get(name) is True)])
            if key not in binary_sizes:
                compiled = kernel.warmup(*arguments, grid=grid, **constants)
                assert f".target sm_{capability}" in compiled.asm["ptx"]
                binary_sizes[key] = len(compiled.asm["cubin"])

        def _allocate(self, *shape, dtype=torch.float32):
            return torch.zeros(shape, dtype=dtype)  # no kernel runs, and PyTorch needs valid indices

    xyz, rgb = np.random.default_rng(0).random((2, 256, 3), np.float32)
    with patch("fewpoint.features.encoders.base.get_backend", return_value=CompilingBackend(torch.device("cpu"))):
        fewpoint.PointNNEncoder(stages=1).encode(xyz)
        fewpoint.SegNNEncoder(stages=1).encode(xyz)
        SegNNMethod(fewpoint.SegNNEncoder(stages=1)).fit([Block(xyz, rgb, np.zeros(256, int))], 1)
    return binary_sizes


@pytest.mark.parametrize("capability", [80, 90])
def test_every_kernel_compiles(capability, tmp_path):
    pytest.importorskip("triton")
    from triton.runtime import KernelInterface

    from fewpoint.backends.cuda import kernels

    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    process = subprocess.run(
        [sys.executable, __file__, str(capability)], env=environment, capture_output=True, text=True
    )
    assert (process.returncode, process.stderr) == (0, "")
    binary_sizes = json.loads(process.stdout)
    names = {name for name, value in vars(kernels).items() if isinstance(value, KernelInterface) and name[0] != "_"}
    assert binary_sizes.keys() == names | {"compute_edge_waves HAS_COLOR", "interpolate SUM_ROWS"}
    assert min(binary_sizes.values()) > 0


if __name__ == "__main__":
    print(json.dumps(compile_launched_kernels(int(sys.argv[1]))))
