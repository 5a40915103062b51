"""The field names that have a standard meaning, in normalized spelling (see `normalize_field_name`)."""

from collections.abc import Collection, Iterable, Sequence

from fewpoint.core.cloud import find_field_name, normalize_field_name
from fewpoint.core.errors import FewpointError
from fewpoint.io.options import ReadOptions

XYZ = ("x", "y", "z")
RGB = ("red", "green", "blue")
NORMAL = ("nx", "ny", "nz")

# Alternative names for each role, in order of precedence.
POSITION_NAMES = [XYZ, ("easting", "northing", "elevation"), ("easting", "northing", "height")]
COLOR_NAMES = [RGB, ("r", "g", "b"), ("rf", "gf", "bf"), ("diffusered", "diffusegreen", "diffuseblue")]
SPLAT_COLOR_NAMES = [("fdc0", "fdc1", "fdc2")]
LABEL_NAMES = [("label",), ("class",), ("classification",)]
INTENSITY_NAMES = [("intensity",), ("reflectance",), ("remission",), ("reflectivity",), ("i",)]

_LAS_NAMES = """
    classification returnnumber numberofreturns scandirectionflag edgeofflightline synthetic keypoint withheld overlap
    scannerchannel scanchannel classflags classificationflags scanangle scananglerank userdata pointsourceid gpstime
    nir infrared nearinfrared wavepacketindex wavepacketoffset wavepacketsize returnpointwavelocation xt yt zt
"""
_PLY_AND_PCD_NAMES = "nx ny nz normalx normaly normalz curvature rgb rgba alpha"
STANDARD_NAMES = frozenset(
    [name for names in (*POSITION_NAMES, *COLOR_NAMES, *SPLAT_COLOR_NAMES, *INTENSITY_NAMES) for name in names]
    + _LAS_NAMES.split()
    + _PLY_AND_PCD_NAMES.split()
)


def find_fields(field_names: Iterable[str], alternatives: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """Return the file's spelling of the first alternative whose fields are all in `field_names`, or ()."""
    spellings: dict[str, str] = {}
    for name in field_names:
        spellings.setdefault(normalize_field_name(name), name)
    for names in alternatives:
        if spellings.keys() >= set(names):
            return tuple(spellings[name] for name in names)
    return ()


def find_label_field(field_names: Collection[str], read_options: ReadOptions, default: str | None) -> str | None:
    """Return the field that `label_field` names, or `default` if none is named."""
    if not read_options.label_field:
        return default
    label_field = find_field_name(field_names, read_options.label_field)
    if label_field is None and not read_options.is_label_field_optional:
        raise FewpointError(
            f"found no field {read_options.label_field!r}; expected `label_field=` to be one of "
            f"{', '.join(field_names)}."
        )
    return label_field or default


def make_unique_names(names: Iterable[str]) -> list[str]:
    """Append the 1-based column number to each name that is empty or repeated."""
    unique_names: dict[str, None] = {}
    for column_number, name in enumerate(names, 1):
        while not name or name in unique_names:
            name = f"{name}_{column_number}"
        unique_names[name] = None
    return list(unique_names)
