"""What `benchmark speed` times on the CPU. The file names are those that `inputs` writes.

Cases name the functions that they run, and do not import them: the process that starts the cases must stay small.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from fewpoint.core.errors import FewpointError

GIVEN_SIZE = "given"  # the user's own scan
SMALL_SIZE = ("small",)
SYNTHETIC_SIZES = ("small", "large")
ALL_SIZES = (*SYNTHETIC_SIZES, GIVEN_SIZE)

INPUTS = "fewpoint.benchmarks.speed.inputs"
WORKLOADS = "fewpoint.benchmarks.speed.workloads"
TORCH_WORKLOADS = "fewpoint.benchmarks.speed.torch_workloads"
READ_SUFFIXES = ("las", "laz", "ply", "pcd", "npy", "csv", "e57", "pts", "ptx", "bin", "off", "obj", "stl")
WRITE_SUFFIXES = ("las", "laz", "ply", "pcd", "npy", "csv")
TREE_CODE = 5
LOADTXT_OPTIONS = {"csv": "skiprows=1, delimiter=','", "pts": "skiprows=1", "ptx": "skiprows=10"}


class Script(NamedTuple):
    """Python source, as for `timeit`."""

    setup: str
    statement: str  # an expression


class Baseline(NamedTuple):
    name: str
    script: Script


@dataclass(frozen=True)
class Case:
    name: str
    baseline: Baseline
    command: str | None = None  # the arguments of `fewpoint`
    script: Script | None = None
    script_interface: str = "Python"
    sizes: tuple[str, ...] = SYNTHETIC_SIZES
    input_writers: tuple[str, ...] = ("write_scans",)  # functions of `inputs`
    has_peer: bool = False  # whether a program that takes the arguments of `segment` can do the same
    compares_cores: bool = False  # whether the baseline is the same command on one thread
    clear_cache: bool = False  # whether the command starts with no compiled code

    @property
    def needs_torch(self) -> bool:
        return TORCH_WORKLOADS in self.baseline.script.setup or "write_seg_pn_weights" in self.input_writers


class Named(Protocol):
    @property
    def name(self) -> str: ...


NamedCase = TypeVar("NamedCase", bound=Named)


def select_cases(cases: Sequence[NamedCase], only: Sequence[str]) -> list[NamedCase]:
    """Return the cases whose name contains one of the texts in `only`, or all if there are none."""
    selected = [case for case in cases if not only or any(text in case.name for text in only)]
    if not selected:
        names = "; ".join(case.name for case in cases)
        raise FewpointError(
            f"`only=`: expected a part of a case's name, got {', '.join(only)}. The cases are: {names}."
        )
    return selected


def make_script(module: str, function: str, *arguments: object) -> Script:
    """Return the script that times the callback which module.function(*arguments) returns."""
    return Script(f"from {module} import {function}\nrun = {function}(*{arguments!r})", "run()")


def _make_literal_baseline(function: str, *arguments: object) -> Baseline:
    return Baseline("the literal form", make_script(TORCH_WORKLOADS, function, *arguments))


COPY_BASELINE = Baseline("laspy, in and out", Script("import laspy", "laspy.read('scan.laz').write('out/copy.laz')"))
LITERAL_EPISODE_BASELINE = _make_literal_baseline("prepare_literal_episode")


def _make_read_case(suffix: str) -> Case:
    path = f"truth.{suffix}"
    if suffix in ("las", "laz"):
        baseline = Baseline("laspy", Script("import laspy", f"laspy.read('{path}').xyz"))
    elif suffix in LOADTXT_OPTIONS:
        statement = f"numpy.loadtxt('{path}', {LOADTXT_OPTIONS[suffix]})"
        baseline = Baseline("numpy.loadtxt", Script("import numpy", statement))
    else:
        baseline = Baseline("reading its bytes", Script("import numpy", f"numpy.fromfile('{path}', 'u1')"))
    script = make_script(WORKLOADS, "prepare_read", path)
    return Case(f"read {suffix}", baseline, f"info {path}", script, input_writers=("write_scans", "write_formats"))


def _make_write_case(suffix: str) -> Case:
    load_table = "import numpy\ntable = numpy.load('truth.npy')"
    if suffix in ("las", "laz"):
        baseline = Baseline(
            "laspy", Script("import laspy\nlas = laspy.read('truth.laz')", f"las.write('out/a.{suffix}')")
        )
    elif suffix == "csv":
        baseline = Baseline("numpy.savetxt", Script(load_table, "numpy.savetxt('out/a.csv', table, '%.9g', ',')"))
    else:
        baseline = Baseline("numpy.save", Script(load_table, "numpy.save('out/a.npy', table)"))
    script = make_script(WORKLOADS, "prepare_write", f"truth.{suffix}", f"out/a.{suffix}")
    return Case(f"write {suffix}", baseline, script=script, input_writers=("write_scans", "write_formats"))


def _format_method_flags(method: str, weights: str | None) -> str:
    return f"--method {method} --weights {weights}" if weights else f"--method {method}"


def _make_scan_cases(
    method: str, sizes: tuple[str, ...], weights: str | None = None, is_default: bool = False
) -> list[Case]:
    commands = {
        "fit": "fit example.laz -o out/a.model",
        "segment": "segment scan.laz --examples example.laz -o out",
        "fill": "segment clicks.laz -o out",
    }
    return [
        Case(
            f"{task} {method}",
            COPY_BASELINE,
            command if is_default else f"{command} {_format_method_flags(method, weights)}",
            make_script(WORKLOADS, f"prepare_{task}", method, weights),
            sizes=sizes,
            input_writers=("write_scans", "write_seg_pn_weights") if weights else ("write_scans",),
            has_peer=is_default and task != "fit",
        )
        for task, command in commands.items()
    ]


def _make_part_case(method: str, weights: str | None = None) -> Case:
    return Case(
        f"parts {method}, 20 shapes",
        _make_literal_baseline("prepare_literal_parts"),
        f"parts stools/new --examples stools/known {_format_method_flags(method, weights)} -o out",
        make_script(WORKLOADS, "prepare_parts", method, weights),
        input_writers=("write_shapes", "write_meta_3dseg_weights") if weights else ("write_shapes",),
    )


def _make_classification_case(method: str) -> Case:
    return Case(
        f"classify {method}, 20 shapes",
        _make_literal_baseline("prepare_literal_classification"),
        f"classify stools/new --examples sorted --method {method}",
        make_script(WORKLOADS, "prepare_classification", method),
        input_writers=("write_shapes",),
    )


def _make_village_case(name: str, command: str, function: str) -> Case:
    script = make_script(WORKLOADS, "prepare_function", function, "village.laz")
    return Case(name, COPY_BASELINE, command, script, input_writers=("write_scans", "write_village"))


def _make_call_case(name: str, script: Script, baseline: Baseline = LITERAL_EPISODE_BASELINE) -> Case:
    """Return a case that has no command and no input files."""
    return Case(name, baseline, script=script, sizes=SMALL_SIZE, input_writers=())


TRAIN_FREE_METHODS = ("fused", "seg-nn", "point-nn")
CASES = [
    Case(
        "help",
        Baseline("importing NumPy", Script("import numpy", "None")),
        "--help",
        sizes=SMALL_SIZE,
        input_writers=(),
    ),
    Case(
        "first run",
        COPY_BASELINE,
        "segment scan.laz --examples example.laz -o out",
        sizes=SMALL_SIZE,
        has_peer=True,
        clear_cache=True,
    ),
    *map(_make_read_case, READ_SUFFIXES),
    *map(_make_write_case, WRITE_SUFFIXES),
    *_make_scan_cases("fused", ALL_SIZES, is_default=True),
    *_make_scan_cases("seg-nn", SYNTHETIC_SIZES),
    *_make_scan_cases("point-nn", SMALL_SIZE),
    *_make_scan_cases("seg-pn", SMALL_SIZE, "seg-pn.weights"),
    Case(
        "100 small files",
        Baseline(
            COPY_BASELINE.name,
            Script("import glob, laspy", "[laspy.read(path).write('out/a.laz') for path in glob.glob('many/*')]"),
        ),
        "segment many --examples example.laz -o out",
        make_script(WORKLOADS, "prepare_small_files"),
        sizes=SMALL_SIZE,
        input_writers=("write_scans", "write_small_files"),
    ),
    Case(
        "all cores against one",
        COPY_BASELINE,
        "segment scan.laz --examples example.laz -o out",
        sizes=("large", GIVEN_SIZE),
        compares_cores=True,
    ),
    _make_village_case("ground", "ground village.laz --height -o out", "find_ground"),
    _make_village_case("aerial preset", "segment village.laz --preset aerial --only all -o out", "classify_aerial"),
    _make_village_case("check", "check village.laz", "check_labels"),
    Case(
        "instances",
        COPY_BASELINE,
        f"instances village.laz --classes {TREE_CODE} --table out/trees.csv -o out",
        make_script(WORKLOADS, "prepare_instances", TREE_CODE),
        input_writers=("write_scans", "write_village"),
    ),
    Case("suggest", COPY_BASELINE, script=make_script(WORKLOADS, "prepare_suggest"), sizes=ALL_SIZES),
    Case(
        "click", COPY_BASELINE, script=make_script(WORKLOADS, "prepare_click"), script_interface="page", sizes=ALL_SIZES
    ),
    Case("render", COPY_BASELINE, "render truth.laz -o out/a.png"),
    Case("evaluate", COPY_BASELINE, "evaluate truth.laz truth.laz", make_script(WORKLOADS, "prepare_evaluate")),
    *map(_make_part_case, TRAIN_FREE_METHODS),
    _make_part_case("meta-3dseg", "meta-3dseg.weights"),
    *map(_make_classification_case, TRAIN_FREE_METHODS),
    _make_call_case(
        "encode seg-nn", make_script(WORKLOADS, "prepare_encode"), _make_literal_baseline("prepare_literal_seg_nn")
    ),
    *(
        _make_call_case(f"episode {method}", make_script(WORKLOADS, "prepare_episodes", method))
        for method in TRAIN_FREE_METHODS
    ),
    _make_call_case("training step of QUEST", make_script(TORCH_WORKLOADS, "prepare_seg_pn_training", "quest", 1)),
]
