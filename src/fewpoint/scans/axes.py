"""Signed axes, such as "-y", and the rotations that map them to z."""

import numpy as np

# For each up axis, the signed input axes that become x, y and z. All are rotations; none is a reflection.
ROTATIONS = {"z": "x y z", "y": "x -z y", "x": "y z x", "-z": "x -y -z", "-y": "x z -y", "-x": "z y -x"}


def rotate_to_z_up(xyz: np.ndarray, up: str) -> np.ndarray:
    """Return (point_count, 3) vectors rotated so that the axis `up` becomes z. For "z", return `xyz` itself."""
    if up == "z":
        return xyz
    columns = [(xyz[:, get_axis_index(axis)], axis.startswith("-")) for axis in ROTATIONS[up].split()]
    return np.column_stack([-values if is_negated else values for values, is_negated in columns])


def get_axis_index(axis: str) -> int:
    """Return the column of a signed axis such as "-y"."""
    return "xyz".index(axis[-1])


def negate_axis(axis: str) -> str:
    """Return the opposite of a signed axis."""
    return axis[1:] if axis.startswith("-") else f"-{axis}"
