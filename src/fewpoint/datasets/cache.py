"""A disk cache of arrays that are slow to parse. It is optional: no failure of the cache is an error."""

import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.io.atomic import atomic_write

log = logging.getLogger(__name__)


def load_cached_array(sources: Sequence[Path], parse: Callable[[Sequence[Path]], np.ndarray]) -> np.ndarray:
    """Return `parse(sources)`, from the cache if the sources' paths, sizes and modification times are unchanged."""
    cache_path = _get_cache_path(sources)
    with suppress(OSError, ValueError, EOFError):  # absent, unreadable or truncated
        return np.load(cache_path)
    array = parse(sources)
    try:
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(cache_path) as file:
            np.save(file, array)
    except (OSError, FewpointError) as error:
        log.debug("Could not write to the cache: %s", error)
    return array


def _get_cache_path(sources: Sequence[Path]) -> Path:
    signature = repr([(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in sources])
    digest = hashlib.sha256(signature.encode()).hexdigest()[:32]
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fewpoint", f"{digest}.npy")
