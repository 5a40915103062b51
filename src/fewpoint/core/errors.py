"""The error type for invalid input, and context managers that produce it."""

from collections.abc import Iterator
from contextlib import contextmanager


class FewpointError(ValueError):
    """Invalid input. The message names the expected and the actual value and, where there is one, the remedy."""


class _LocatedError(FewpointError):
    """An error whose message already starts with the file that caused it."""


@contextmanager
def error_context(location: object) -> Iterator[None]:
    """Prefix a FewpointError or an OSError with `location`, usually a path. The innermost location takes precedence."""
    try:
        yield
    except (FewpointError, OSError) as error:
        if isinstance(error, _LocatedError) or not location or str(error).startswith(f"{location}: "):
            raise
        raise _LocatedError(f"{location}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise FewpointError(
            f"The module {error.name} is not installed. It comes with the extra '{extra}': "
            f"in fewpoint's source directory, run pip install '.[{extra}]'"
        ) from error
