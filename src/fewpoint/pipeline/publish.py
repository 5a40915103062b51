"""Move a finished output from its staging directory to its final path."""

import shutil
from pathlib import Path

from fewpoint.core.errors import FewpointError, error_context

_COMPARISON_BYTES = 1 << 20


def publish_output(staging_path: Path, output_path: Path, may_replace: bool) -> None:
    """Move `staging_path`, and the sidecar files in its directory, to the directory of `output_path`.

    Without `may_replace`, an existing file is accepted only where nothing is lost: if it is identical to the new one,
    as that of a concurrent run is, or a truncated copy of it.
    """
    staging_directory = staging_path.parent
    try:
        with error_context(output_path):
            sidecars = [path for path in staging_directory.iterdir() if _is_sidecar(path, staging_path)]
            moves = {path: output_path.with_name(path.name) for path in [*sidecars, staging_path]}
            for source, target in list(moves.items()):
                if may_replace or not target.exists():
                    continue
                if not _is_prefix(target, source):
                    raise FewpointError(
                        f"{target.name} exists, differs from the result of this run, and is not known to be an "
                        "unmodified output of fewpoint. It is left as it is; pass `force=True` to replace it."
                    )
                if target.stat().st_size == source.stat().st_size:
                    del moves[source]
            for source, target in moves.items():
                source.replace(target)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _is_sidecar(path: Path, staging_path: Path) -> bool:
    """A hidden file is the partial output of a worker that died."""
    return path != staging_path and not path.name.startswith(".")


def _is_prefix(candidate_path: Path, complete_path: Path) -> bool:
    with candidate_path.open("rb") as candidate, complete_path.open("rb") as complete:
        while block := candidate.read(_COMPARISON_BYTES):
            if block != complete.read(len(block)):
                return False
    return True
