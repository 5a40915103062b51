"""From path arguments to the files to read and write. Every conflict is detected before work starts."""

import logging
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from fewpoint.core.errors import FewpointError, error_context
from fewpoint.io.registry import FORMATS, get_extension, get_format
from fewpoint.io.sidecars import LABEL_SUFFIX, SWEEP_SUFFIX

log = logging.getLogger(__name__)

MAX_PROSE_FILE_BYTES = 1 << 16
_THREE_NUMBERS = re.compile(rb"\d[\s,;|\"]+[-+.\d]\S*[ \t,;|\"]+[-+.]*\d")
_PICTURE_SUFFIX = ".png"
_FALLBACK_SUFFIX = ".ply"  # for an input whose format has no writer


class ExampleArgument(NamedTuple):
    class_name: str | None  # a name or a code; None if the file has its own labels
    path: str


class _FileIdentity(NamedTuple):
    """Equal for all paths to one file, through links and on case-insensitive file systems too."""

    device: int
    inode: int


def list_input_files(paths: Iterable[str | Path]) -> list[Path]:
    """Return the given files, and the files of a known format in the given directories."""
    files = []
    for path in map(Path, paths):
        files += _list_directory(path) if path.is_dir() else [path]
    return files


def _list_directory(directory: Path) -> list[Path]:
    files, prose_names = [], []
    for path in sorted(directory.iterdir()):
        if path.suffix.lower() not in FORMATS or path.name.startswith(".") or not path.is_file():
            continue
        if path.suffix == LABEL_SUFFIX and path.with_suffix(SWEEP_SUFFIX).is_file():
            continue  # it is read with its sweep
        if _is_prose_file(path):
            prose_names.append(path.name)
        else:
            files.append(path)
    if prose_names:
        log.info("%s: skipping text with no points: %s.", directory, ", ".join(prose_names))
    if not files:
        raise FewpointError(
            f"{directory}: expected point clouds or meshes in this directory, got none. Subdirectories are not read."
        )
    return files


def _is_prose_file(path: Path) -> bool:
    """Return whether `path` is a small text file with no coordinates, such as a read-me or a list of classes."""
    if path.suffix.lower() != ".txt" or not 0 < path.stat().st_size < MAX_PROSE_FILE_BYTES:
        return False
    return not _THREE_NUMBERS.search(path.read_bytes().replace(b"\0", b""))  # UTF-16 has a null in every digit


def parse_example_argument(text: str) -> ExampleArgument:
    """Split CLASS=FILE. The name of an existing file may contain an equals sign."""
    class_name, separator, path = text.partition("=")
    if separator and class_name.strip() and not Path(text).exists():
        return ExampleArgument(class_name.strip(), path)
    return ExampleArgument(None, text)


def is_same_file(first: Path, second: Path) -> bool:
    """Return whether both paths exist and refer to one file."""
    identity = _get_file_identity(first)
    return identity is not None and identity == _get_file_identity(second)


def _get_file_identity(path: Path) -> _FileIdentity | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return _FileIdentity(status.st_dev, status.st_ino)


def check_output(path: Path, force: bool, protected: Iterable[Path] = ()) -> None:
    """Raise if `path` cannot be written, is one of the `protected` files, or exists and `force` is false."""
    for protected_path in protected:
        if is_same_file(path, protected_path):
            raise _make_protected_error(path, protected_path)
    _check_replaceable(path, force)
    _check_directory_writable(path)


def _make_protected_error(output: Path, protected_path: Path) -> FewpointError:
    return FewpointError(f"{output}: the output would replace {protected_path}, which this run reads. Choose another.")


def _check_replaceable(path: Path, force: bool) -> None:
    with error_context(path):
        if path.is_dir():
            raise FewpointError("expected a file name for the output, got a directory.")
        if path.exists() and not force:
            raise FewpointError("the output exists. Pass `force=True` to replace it, or choose another name.")


def _check_directory_writable(path: Path) -> None:
    with error_context(path):
        if not path.parent.is_dir():
            raise FewpointError(f"the directory {path.parent} does not exist. Create it, or choose another.")
        tempfile.TemporaryFile(dir=path.parent).close()


def plan_outputs(
    inputs: Sequence[Path],
    output: str,
    force: bool,
    resume: bool = False,
    protected: Iterable[Path] = (),
    output_format: str | None = None,
) -> dict[Path, Path]:
    """Return the output path of each input. `output` is a file for one input, or a directory, which is created.

    force: outputs may exist, and an output may be its own input.
    resume: outputs may exist; the caller decides what becomes of them.
    protected: further files that the run reads. No output may be one of them, or another input.
    output_format: the extension of the outputs in a directory, such as "copc.laz"; each input's own if None.
    """
    target = Path(output)
    has_file_name = _is_file_name(output)
    if has_file_name and len(inputs) > 1 and target.suffix.lower() in FORMATS:
        raise FewpointError(f"{output}: expected an output directory for {len(inputs)} inputs, got a file name.")
    is_single_file = has_file_name and len(inputs) == 1
    extension = output_format and f".{output_format.lower().lstrip('.')}"
    if extension:
        _check_output_format(extension, target if is_single_file else None)
    outputs = _name_outputs(inputs, target, is_single_file, extension)
    if not any(path.exists() for path in inputs):
        raise FewpointError(f"{inputs[0]}: No such file or directory")
    with error_context(target):
        if is_single_file:
            get_format(outputs[inputs[0]], writing=True)
        elif target.is_file():
            raise FewpointError("expected an output directory, got an existing file.")
        else:
            target.mkdir(parents=True, exist_ok=True)

    read_paths = {identity: path for path in [*inputs, *protected] if (identity := _get_file_identity(path))}
    for input_path, output_path in outputs.items():
        is_in_place = is_same_file(input_path, output_path)
        if not is_in_place and (identity := _get_file_identity(output_path)) in read_paths:
            raise _make_protected_error(output_path, read_paths[identity])
        if input_path.exists():
            _check_replaceable(output_path, force or (resume and not is_in_place))
    _check_directory_writable(outputs[inputs[0]])
    return outputs


def plan_picture_outputs(inputs: Sequence[Path], output: str, force: bool) -> dict[Path, Path]:
    """Return the PNG file of each input. `output` is that file for one input, or a directory, which is created."""
    target = Path(output)
    if _is_file_name(output):
        if target.suffix.lower() != _PICTURE_SUFFIX or len(inputs) > 1:
            expected = (
                "a name that ends in .png, or a directory" if len(inputs) == 1 else "a directory for several inputs"
            )
            raise FewpointError(f"expected `output=` to be {expected}, got {output}.")
        outputs = {inputs[0]: target}
    else:
        outputs = _name_outputs(inputs, target, False, _PICTURE_SUFFIX)
        with error_context(target):
            target.mkdir(parents=True, exist_ok=True)
    for path in outputs.values():
        check_output(path, force)
    return outputs


def _is_file_name(output: str) -> bool:
    return bool(Path(output).suffix) and not output.endswith(("/", os.sep)) and not Path(output).is_dir()


def _check_output_format(extension: str, output_file: Path | None) -> None:
    writable_extensions = [known for known, entry in FORMATS.items() if entry.writer]
    if extension not in writable_extensions:
        choices = ", ".join(known[1:] for known in writable_extensions)
        raise FewpointError(f"expected `format=` to be one of {choices}, got {extension[1:]}.")
    if output_file and get_extension(output_file) != extension:
        raise FewpointError(f"{output_file}: expected a directory or a {extension} file, for `format={extension[1:]}`.")


def _name_outputs(
    inputs: Sequence[Path], target: Path, is_single_file: bool, extension: str | None
) -> dict[Path, Path]:
    outputs: dict[Path, Path] = {}
    inputs_by_output_name: dict[str, Path] = {}
    for input_path in inputs:
        output_name = get_scan_name(input_path) + extension if extension else input_path.name
        requested_path = target if is_single_file else target / output_name
        output_path = _use_writable_suffix(requested_path)
        if output_path != requested_path:
            log.warning("%s: this format is read-only, so the output is %s.", requested_path, output_path)
        name = output_path.name.lower()  # some file systems ignore case
        if name in inputs_by_output_name:
            raise FewpointError(
                f"{inputs_by_output_name[name]} and {input_path} would both be written to {output_path}. Rename one."
            )
        inputs_by_output_name[name] = input_path
        outputs[input_path] = output_path
    return outputs


def _use_writable_suffix(path: Path) -> Path:
    if path.suffix.lower() in FORMATS and not FORMATS[path.suffix.lower()].writer:
        return path.with_suffix(_FALLBACK_SUFFIX)
    return path


def get_scan_name(path: Path) -> str:
    """Return the file name without the suffixes of its format, which is the part that an output always keeps."""
    return path.name[: len(path.name) - len(get_extension(path))]
