"""The class names that example scans bring with them."""

from collections.abc import Iterable, Mapping

from fewpoint.io.class_names import find_class_names, merge_class_names
from fewpoint.scans.scan import Scan


def collect_class_names(scans: Iterable[Scan], given: Mapping[int, str] | None = None) -> dict[int, str]:
    """Return the `given` names, and those that the scans have for the codes of their own labelled points."""
    name_tables = []
    for scan in scans:
        if scan.label_function is None:
            names = find_class_names(next(scan.iter_clouds()), given)
            name_tables.append({code: names[code] for code in sorted(scan.statistics.class_counts) if code in names})
    return merge_class_names(name_tables) | dict(given or {})
