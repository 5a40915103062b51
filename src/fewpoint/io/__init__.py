"""Reading and writing point clouds, through a registry of formats and one output schema; and model archives."""

from fewpoint.io.cloud_file import CloudFile, read, write
from fewpoint.io.options import ReadOptions

__all__ = ["CloudFile", "ReadOptions", "read", "write"]
