"""Compilation of a run's later kernels on the other cores, while the first run compiles its earlier ones."""

import atexit
import subprocess
import sys

# Set by the application: the "module:function" names of steps that call kernels, in the order of a run.
step_names: tuple[str, ...] = ()


def start_precompilation(idle_core_count: int) -> None:
    """Run `step_names` in background processes, which fill the kernel cache until this one exits."""
    code = "import pkgutil, sys\nfor name in sys.argv[1:]: pkgutil.resolve_name(name)()"
    process_count = min(idle_core_count, len(step_names))
    for index in range(process_count):
        arguments = [sys.executable, "-P", "-c", code, *step_names[index::process_count]]
        process = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        atexit.register(process.kill)  # the cache's files are replaced atomically
