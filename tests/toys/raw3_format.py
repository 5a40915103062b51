"""A read-only format: x, y and z as little-endian float64, with no header."""

import numpy as np

from fewpoint.io.table import Table


def read_table(path, read_options):
    return Table(dict(zip("xyz", np.fromfile(path, "<f8").reshape(-1, 3).T, strict=True)))
