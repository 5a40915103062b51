"""Files that are read together with another one."""

from pathlib import Path

SWEEP_SUFFIX, SWEEP_DIRECTORY = ".bin", "velodyne"
LABEL_SUFFIX, LABEL_DIRECTORY = ".label", "labels"
_SHAPEFILE_SIDECARS = (".dbf", ".prj", ".cpg")


def _find_file(path: Path, suffix: str, directory_name: str | None) -> Path | None:
    """Return the file of the same stem in the same directory, or else in the sibling directory `directory_name`."""
    candidates = [path.with_suffix(suffix)]
    if directory_name:
        candidates.append(path.absolute().parent.parent / directory_name / candidates[0].name)
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def find_label_file(sweep_path: Path) -> Path | None:
    """Return a KITTI sweep's .label file. Only a sweep in `velodyne` has it in `labels`."""
    is_in_data_set = sweep_path.absolute().parent.name == SWEEP_DIRECTORY
    return _find_file(sweep_path, LABEL_SUFFIX, LABEL_DIRECTORY if is_in_data_set else None)


def find_sweep_file(label_path: Path) -> Path | None:
    return _find_file(label_path, SWEEP_SUFFIX, SWEEP_DIRECTORY)


def list_sidecar_files(path: Path) -> list[Path]:
    """Return the further files that reading `path` reads."""
    suffix = path.suffix.lower()
    if suffix == SWEEP_SUFFIX:
        candidates = [find_label_file(path)]
    elif suffix == LABEL_SUFFIX:
        candidates = [find_sweep_file(path)]
    else:
        candidates = [_find_file(path, sidecar, None) for sidecar in _SHAPEFILE_SIDECARS if suffix == ".shp"]
    return [candidate for candidate in candidates if candidate]
