"""Options for reading a file, and the memory limit on reading it whole."""

from dataclasses import dataclass

from fewpoint.core.errors import FewpointError

MEMORY_PER_POINT = 100  # bytes for a point in a PointCloud, including its original record
MEMORY_PER_FILE_BYTE = 6  # peak bytes while parsing a format that is not streamed
MIN_CHECKED_BYTES = 1 << 30  # smaller requests skip the import of psutil


@dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of `fewpoint.read`.

    is_label_field_optional: a file without `label_field` is read as if none had been given. This is for scans that are
        labeled from examples, where only the examples need to have the field.
    are_positions_optional: a file of labels whose points cannot be found is read with NaN positions.
    feature_fields: the user's fields that the run takes as features, which halos and cut-outs must keep.
    """

    label_field: str | None = None
    columns: str | None = None
    unlabelled: int | str | None = None
    up: str | None = None
    is_label_field_optional: bool = False
    are_positions_optional: bool = False
    feature_fields: tuple[str, ...] = ()


def check_memory(byte_count: int) -> None:
    """Raise if `byte_count` exceeds the physical memory."""
    if byte_count < MIN_CHECKED_BYTES:
        return
    import psutil

    total_bytes = psutil.virtual_memory().total
    if byte_count > total_bytes:
        raise FewpointError(
            f"loading all points needs about {byte_count / 1e9:,.0f} GB of memory, and this machine has "
            f"{total_bytes / 1e9:,.0f} GB. The command line streams LAS and LAZ files of any size."
        )
