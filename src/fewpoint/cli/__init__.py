"""The command line. Each command is a short module, which imports the heavy ones only when it runs."""

import gc
import os
import signal
import sys
from importlib import import_module

import click

from fewpoint.cli.console import escape_unencodable_output, start_console, to_command_line_terms
from fewpoint.core import precompilation
from fewpoint.core.errors import FewpointError

# Each is a function in the module of its name, and is listed in this order.
COMMAND_NAMES = [
    "demo",
    "ground",
    "segment",
    "instances",
    "label",
    "fit",
    "check",
    "evaluate",
    "info",
    "render",
    "parts",
    "classify",
    "train",
    "benchmark",
]
_PRECOMPILATION_STEPS = tuple(
    f"fewpoint.methods.fused.precompilation:compile_{step}" for step in ("terrain", "smoothing", "forest")
)
_INTERRUPTED_STATUS = 128 + signal.SIGINT
_GC_ALLOCATION_THRESHOLD = 200_000  # imports create many objects and no garbage


class _LazyGroup(click.Group):
    """Imports a command on demand, and reports its expected errors without a traceback."""

    def list_commands(self, context: click.Context) -> list[str]:
        return COMMAND_NAMES

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        return getattr(import_module(f".{name}", __name__), name) if name in COMMAND_NAMES else None

    def invoke(self, context: click.Context) -> object:
        try:
            return super().invoke(context)
        except FewpointError as error:
            raise click.ClickException(to_command_line_terms(str(error))) from error
        except BrokenPipeError:
            raise  # click exits quietly
        except OSError as error:
            location = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{location}{error.strerror or error}") from error
        except MemoryError as error:
            raise click.ClickException("out of memory. Large LAS and LAZ files are streamed, and need less.") from error
        except KeyboardInterrupt:
            click.echo("Interrupted. No partial output is left.", err=True)
            context.exit(_INTERRUPTED_STATUS)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="fewpoint")
def fewpoint() -> None:
    """Label 3D point clouds from a few examples.

    \b
      fewpoint demo
      fewpoint segment scan.laz --examples labelled.laz -o out.laz
      fewpoint label scan.laz -o out.laz
    """
    start_console()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed then too
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin beside our thread pool
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    precompilation.step_names = _PRECOMPILATION_STEPS
    escape_unencodable_output()
    try:
        fewpoint()
    finally:
        if "torch" not in sys.modules:  # its extensions report objects that outlive the collection as leaks
            gc.freeze()  # skips the collection at exit
        sys.stdout.flush()
