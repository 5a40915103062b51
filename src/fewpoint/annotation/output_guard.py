"""Protects files that another program wrote to an export's output paths."""

import hashlib
import itertools
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fewpoint.core.errors import FewpointError, error_context

MAX_STAGED_NAME_LENGTH = 150  # characters; leaves room for the prefixes of the staged and the partial file


def compute_fingerprint(path: Path) -> str:
    """Return the SHA-256 digest of the file, in hexadecimal."""
    with error_context(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_backup_path(path: Path) -> Path:
    """Return the first unused path of the form `stem.kept-N.suffix` beside `path`."""
    candidates = (path.with_name(f"{path.stem}.kept-{number}{path.suffix}") for number in itertools.count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


class OutputGuard:
    """Replaces a file only if its fingerprint is the one that `fingerprints` holds for its name."""

    def __init__(self, fingerprints: dict[str, str]) -> None:
        self.fingerprints = dict(fingerprints)

    def allow_replacement(self, path: Path) -> None:
        """Allow the present content of `path` to be replaced, but no content that is written there later."""
        if path.is_file():
            self.fingerprints[path.name] = compute_fingerprint(path)

    def is_protected(self, path: Path) -> bool:
        if not path.exists():
            return False
        return path.name not in self.fingerprints or compute_fingerprint(path) != self.fingerprints[path.name]

    def check_replaceable(self, path: Path) -> None:
        if self.is_protected(path):
            raise FewpointError(
                f"{path}: expected no file or this work's last export, got a file that another program may have "
                "written. Press Export again to keep that file under another name."
            )

    @contextmanager
    def stage_output(self, path: Path) -> Iterator[Path]:
        """Yield a hidden path to write to, which then replaces `path`.

        Writing can take minutes, so the check comes after it, immediately before the rename.
        """
        staged_path = path.with_name(f".{secrets.token_hex(4)}.{path.name[-MAX_STAGED_NAME_LENGTH:]}")
        try:
            yield staged_path
            fingerprint = compute_fingerprint(staged_path)
            self.check_replaceable(path)
            with error_context(path):
                staged_path.replace(path)
            self.fingerprints[path.name] = fingerprint
        finally:
            staged_path.unlink(missing_ok=True)
