"""Adjoining files as one source of points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.io import CloudFile
from fewpoint.pipeline.jobs import ScanOpener


class UnreadableTileError(Exception):
    """It passes through the handlers of FewpointError, so that a survey can start again without the file."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path


@dataclass(frozen=True)
class SurveySource:
    """A scans.scan.CloudSource with the points of `paths` in order. One file is open at a time."""

    paths: Sequence[Path]
    opener: ScanOpener

    @property
    def path(self) -> Path:
        return self.paths[0]

    @property
    def is_streamed(self) -> bool:
        return True

    @cached_property
    def offsets(self) -> np.ndarray:
        """The (file_count + 1,) bounds of each file's points."""
        return np.cumsum([0, *(len(self._open_file(path)) for path in self.paths)])

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def iter_chunks(self) -> Iterator[PointCloud]:
        for path in self.paths:
            try:
                yield from self._open_file(path).iter_chunks()
            except FewpointError as error:
                raise UnreadableTileError(path) from error

    def _open_file(self, path: Path) -> CloudFile:
        try:
            file = self.opener.open(path).file
            len(file)
        except FewpointError as error:
            raise UnreadableTileError(path) from error
        return file
