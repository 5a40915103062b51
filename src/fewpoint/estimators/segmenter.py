"""Label whole scans from a few examples."""

import logging
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.core.errors import error_context
from fewpoint.core.progress import track_progress
from fewpoint.core.records import ArrayRecord, add_prefix, select_prefix
from fewpoint.estimators.assessment import (
    estimate_model_quality,
    estimate_scan_quality,
    is_assessed,
    predict_confidence,
    predict_probabilities,
)
from fewpoint.estimators.base import ClassTable, Estimator, FittedModel
from fewpoint.estimators.example_names import collect_class_names
from fewpoint.estimators.field_scalings import add_field_features, check_fields, get_field_scalings, parse_field_names
from fewpoint.estimators.scan_labeler import ScanLabeler, TileClassifier, sample_training_data
from fewpoint.estimators.sklearn_protocol import as_labelled_clouds, is_label_argument
from fewpoint.estimators.unlabelled import check_unlabelled
from fewpoint.features.registry import needs_terrain
from fewpoint.io.archive import Archive
from fewpoint.io.conversion import as_cloud, as_clouds
from fewpoint.methods.base import ScanMethod
from fewpoint.methods.registry import SEARCH_METHOD, get_method_entry
from fewpoint.quality.estimate import QualityEstimate
from fewpoint.scans.chunk import TERRAIN
from fewpoint.scans.context import locate_examples
from fewpoint.scans.resolution import ExampleScale, choose_resolution, compute_voxel_size
from fewpoint.scans.scan import Scan
from fewpoint.scans.tiling import TiledScan, TileRunner
from fewpoint.terrain.frame import TerrainFrame, estimate_terrain_frame

log = logging.getLogger(__name__)

CloudLike = PointCloud | ArrayLike
_LOCAL_RUNNER = TileRunner()
# A memo of the heads for scans that lack an attribute group. It is no part of a model, which predicting never changes.
_HEAD_CACHE: WeakKeyDictionary[FittedModel, dict[frozenset[str], ArrayRecord]] = WeakKeyDictionary()


class _ExampleSource(NamedTuple):
    scan: Scan
    voxel_size: float  # in the scan's unit
    ground: TerrainFrame | None = None


@dataclass(eq=False)
class Segmenter(Estimator):
    """Labels every point of a scan, from labelled scans, patches or points.

    method: "fused", "seg-nn", "point-nn", or "seg-pn" with `weights`.
    resolution: the voxel size, in the examples' unit; chosen from their point spacing if None.
    features: names of the scans' own fields to learn from as well, such as ["ndvi", "nir"].
    names: a name for each class code, for reports and models.
    device: "cpu" or "cuda", for the encoders of the papers' methods.
    """

    resolution: float | None = field(default=None, kw_only=True)
    features: Sequence[str] | None = field(default=None, kw_only=True)

    task = "scans"
    kind = "a model for scans"

    @property
    def example_scale(self) -> ExampleScale:
        """The fitted voxel size, and the examples' point spacing and unit."""
        return _get_example_scale(self._get_fitted())

    @property
    def has_estimates(self) -> bool:
        """Whether the fitted method supports `estimate_quality`."""
        return is_assessed(self._get_fitted())

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        segmenter = super().from_archive(archive)
        segmenter.features = [scaling.name for scaling in get_field_scalings(segmenter._get_fitted())] or None
        return segmenter

    def fit(
        self,
        examples: CloudLike | Iterable[CloudLike],
        y: Any = None,
        context: CloudLike | Iterable[CloudLike] | None = None,
    ) -> Self:
        """Learn from one cloud or several. Examples cut from a scan are described inside it, if it is in `context`.

        y: (point_count,) labels, or a list of them, in place of the clouds' own.
        """
        if context is None and y is not None and not is_label_argument(y):
            y, context = None, y  # `fit(examples, context)`
        scans = [Scan(cloud) for cloud in as_labelled_clouds(examples, y)]
        for scan in scans:
            check_unlabelled(scan.iter_clouds())
        if context is not None:
            openers = [lambda *_, cloud=cloud: Scan(cloud) for cloud in as_clouds(context)]
            contexts, others = locate_examples([scan for scan in scans if scan.statistics.class_counts], openers)
            scans = contexts + others
        return self.fit_scans(scans)

    def predict(self, scan: CloudLike, scale: float | None = None) -> np.ndarray:
        """Return (point_count,) class codes. `scale` converts the scan to the examples' unit."""
        cloud = as_cloud(scan)
        with self.open_transfer(Scan(cloud), scale) as labeler:
            return _predict_codes(labeler, cloud)

    def predict_proba(self, scan: CloudLike, scale: float | None = None) -> np.ndarray:
        """Return (point_count, class_count) probabilities in the order of `classes_`; uniform for unusable points."""
        cloud = as_cloud(scan)
        with self.open_transfer(Scan(cloud), scale) as labeler:
            return predict_probabilities(labeler)

    def predict_confidence(self, scan: CloudLike, scale: float | None = None) -> np.ndarray:
        """Return the (point_count,) probability that `predict` is right. It is near 0 far from all examples."""
        with self.open_transfer(Scan(as_cloud(scan)), scale) as labeler:
            return predict_confidence(labeler)

    def estimate_quality(self, scan: CloudLike | None = None, scale: float | None = None) -> QualityEstimate:
        """Estimate each class's IoU without ground truth.

        The estimate is for `predict(scan)`; before a fit, for `fill(scan)`; and without a scan, by cross-validation.
        """
        if scan is None:
            model = self._get_fitted()
            return estimate_model_quality(model, self._create_method(model.method), _get_attribute_groups(model))
        cloud = as_cloud(scan)
        if not self.is_fitted:
            check_unlabelled([cloud])
        target = Scan(cloud)
        with self.open_transfer(target, scale) if self.is_fitted else copy(self).open_fill_in(target) as labeler:
            return estimate_scan_quality(labeler, cloud)

    def predict_file(self, path: str | Path, output: str | Path, **options: Any) -> dict[int, int]:
        """Label a file of any size, as `fewpoint segment --model` does. Return the point count of each code.

        options: force, only, classes, min_confidence, output_field, confidence, scale, and those of `fewpoint.read`.
        """
        from fewpoint.pipeline.predict_file import predict_file

        self._get_fitted()
        return predict_file(self, path, output, **options)

    def fill(self, scan: CloudLike) -> np.ndarray:
        """Return (point_count,) class codes for a partly labelled scan, whose labelled points keep their codes.

        The estimator is then fitted to those points, and can label other scans.
        """
        cloud = as_cloud(scan)
        check_unlabelled([cloud])
        with self.open_fill_in(Scan(cloud)) as labeler:
            codes = _predict_codes(labeler, cloud)
        assert cloud.labels is not None
        return np.where(cloud.labels >= 0, cloud.labels, codes)

    def suggest(self, scan: CloudLike, count: int = 10) -> np.ndarray:
        """Return the indices of the most informative points to label next. Every prefix is a good choice too."""
        from fewpoint.methods.fused.interactive import InteractiveSegmenter
        from fewpoint.methods.fused.suggestion import suggest_points

        cloud = as_cloud(scan)
        check_unlabelled([cloud])
        return suggest_points(InteractiveSegmenter.from_cloud(cloud, self.resolution, self.seed), cloud.labels, count)

    def fit_scans(self, scans: Sequence[Scan], runner: TileRunner = _LOCAL_RUNNER) -> Self:
        """`fit` for scans of any size."""
        model, sources = self._measure_examples(scans)
        method: ScanMethod = self._create_method(model.method)
        groups = _get_attribute_groups(model)
        examples = None
        for scan, voxel_size, ground in track_progress(sources, "Examples"):
            with runner.open_tiles(scan, voxel_size, groups, ground, get_field_scalings(model)) as tiles:
                examples = sample_training_data(method, tiles, model.classes.codes, examples)[0]
        assert examples is not None
        head = method.fit(examples, len(model.classes.codes), groups)
        arrays = add_prefix("examples", examples.to_arrays()) | add_prefix(_get_head_key(groups), head.to_arrays())
        self._fitted = replace(model, arrays=arrays)
        return self

    @contextmanager
    def open_fill_in(self, scan: Scan, runner: TileRunner = _LOCAL_RUNNER) -> Iterator[ScanLabeler]:
        """Fit to the labelled points of `scan`, and yield the labeler for that same scan."""
        with self.open_labelled_tiles(scan, runner) as (model, transfer_method, tiles):
            class_codes, groups = model.classes.codes, tiles.attribute_groups
            method = transfer_method.for_fill_in(tiles.body_bounds)
            examples, features = sample_training_data(method, tiles, class_codes, None)
            head = method.fit(examples, len(class_codes), groups)
            self._fitted = replace(model, arrays=add_prefix("examples", examples.to_arrays()))
            classifier = TileClassifier(method, head, class_codes, groups, True, features)
            yield ScanLabeler(tiles, classifier, runner, self._fitted)

    @contextmanager
    def open_labelled_tiles(
        self, scan: Scan, runner: TileRunner = _LOCAL_RUNNER
    ) -> Iterator[tuple[FittedModel, ScanMethod, TiledScan]]:
        """Yield the model of a scan's own labels, still without its arrays; its method; and the scan's tiles."""
        model, (source,) = self._measure_examples([scan])
        groups = _get_attribute_groups(model)
        with runner.open_tiles(scan, source.voxel_size, groups, source.ground, get_field_scalings(model)) as tiles:
            yield model, self._create_method(model.method), tiles

    @contextmanager
    def open_transfer(
        self, scan: Scan, scale: float | None = None, runner: TileRunner = _LOCAL_RUNNER
    ) -> Iterator[ScanLabeler]:
        """Yield the labeler that applies the fitted model to `scan`."""
        model = self._get_fitted()
        example_scale, example_groups = _get_example_scale(model), _get_attribute_groups(model)
        check_fields(scan, get_field_scalings(model))
        voxel_size = compute_voxel_size(scan, example_scale, scale)
        groups = example_groups & scan.statistics.attribute_groups
        ground = None
        if TERRAIN in example_groups:
            ground = estimate_terrain_frame(scan, voxel_size, example_scale, expects_ground=True)
            groups |= {TERRAIN} if ground else set()
        if (missing := sorted(example_groups - groups)) and scan.statistics.distinct_count > 1:
            log.warning("%s has no %s, so it is labelled without.", scan.name or "The scan", " and no ".join(missing))
        method: ScanMethod = self._create_method(model.method)
        if scan.statistics.spacing and example_scale.spacing:
            spacing_ratio = (scan.statistics.spacing / voxel_size) / (example_scale.spacing / example_scale.resolution)
            groups = method.adapt_groups(groups, spacing_ratio)
        classifier = TileClassifier(method, _get_head(model, method, groups), model.classes.codes, groups, False)
        with runner.open_tiles(scan, voxel_size, groups, ground, get_field_scalings(model)) as tiles:
            yield ScanLabeler(tiles, classifier, runner, model)

    def is_fitted_to(self, scan: Scan) -> bool:
        """Return whether `scan`, with its labels, was one of the examples."""
        return _compute_label_checksum(scan) in self._get_fitted().metadata.get("example_checksums_", ())

    def get_voxel_size(self, scan: Scan, scale: float | None = None) -> float:
        """Return the voxel size in the scan's unit. Before a fit, it is the size that filling in the scan would use."""
        if not self.is_fitted:
            return choose_resolution([scan], self.resolution).resolution
        return compute_voxel_size(scan, self.example_scale, scale)

    def _measure_examples(self, scans: Sequence[Scan]) -> tuple[FittedModel, list[_ExampleSource]]:
        """Return the model of these examples, still without its arrays, and those of them that have labels."""
        method = self._resolve_method()
        with error_context(scans[0].name if len(scans) == 1 else ""):
            counts: Counter[int] = sum((scan.statistics.class_counts for scan in scans), Counter())
            classes = ClassTable.from_counts(counts, allows_one_class=method.name == "fused")
        if len(counts) == 1:
            version = get_method_entry(SEARCH_METHOD, self.task).version
            method = replace(method, name=SEARCH_METHOD, version=version, feature_schema=())
        for scan in scans:
            if not scan.statistics.class_counts:
                log.warning("%s has no labelled points, and is not used.", scan.name or "An example")
        scans = [scan for scan in scans if scan.statistics.class_counts]
        all_groups = [scan.statistics.attribute_groups for scan in scans]
        groups = frozenset.intersection(*all_groups)
        if missing := frozenset.union(*all_groups) - groups:
            log.warning("Not all examples have %s, so none is used.", " and ".join(sorted(missing)))
        example_scale = choose_resolution(scans, self.resolution)
        sources = [_ExampleSource(scan, compute_voxel_size(scan, example_scale)) for scan in scans]
        if needs_terrain(method.feature_schema):
            grounds = [estimate_terrain_frame(scan, voxel_size, example_scale) for scan, voxel_size, _ in sources]
            if all(grounds):
                sources = [source._replace(ground=ground) for source, ground in zip(sources, grounds, strict=True)]
                groups |= {TERRAIN}
        metadata = {f"{name}_": value for name, value in example_scale._asdict().items()}
        metadata["example_names_"] = list(collect_class_names(scans, self.names).items())
        metadata["example_checksums_"] = list(map(_compute_label_checksum, scans))
        model = FittedModel(method, classes, {}, metadata | {"attributes_": sorted(groups)})
        return add_field_features(model, scans, parse_field_names(self.features)), sources


def _compute_label_checksum(scan: Scan) -> int:
    return zlib.crc32(str([len(scan), sorted(scan.statistics.class_counts.items())]).encode())


def _get_example_scale(model: FittedModel) -> ExampleScale:
    return ExampleScale(
        **{name: model.metadata[f"{name}_"] for name in ExampleScale._fields if f"{name}_" in model.metadata}
    )


def _get_attribute_groups(model: FittedModel) -> frozenset[str]:
    return frozenset(model.metadata["attributes_"])


def _get_head_key(attribute_groups: frozenset[str]) -> str:
    return "+".join(["head", *sorted(attribute_groups)])


def _get_head(model: FittedModel, method: ScanMethod, attribute_groups: frozenset[str]) -> ArrayRecord:
    """Return the stored head for these groups, or fit one to the stored examples."""
    heads = _HEAD_CACHE.setdefault(model, {})
    if attribute_groups not in heads:
        if arrays := select_prefix(_get_head_key(attribute_groups), model.arrays):
            heads[attribute_groups] = method.head_type.from_arrays(arrays)
        else:
            examples = method.examples_type.from_arrays(select_prefix("examples", model.arrays))
            heads[attribute_groups] = method.fit(examples, len(model.classes.codes), attribute_groups)
    return heads[attribute_groups]


def _predict_codes(labeler: ScanLabeler, cloud: PointCloud) -> np.ndarray:
    codes = np.full(len(cloud), UNLABELLED, np.int32) if cloud.labels is None else cloud.labels.copy()
    for point_indices, class_indices in labeler.label_tiles(methodcaller("argmax", 1)):
        predicted = np.append(labeler.classifier.class_codes, UNLABELLED)[class_indices]  # a search may find no class
        codes[point_indices] = np.where(predicted == UNLABELLED, codes[point_indices], predicted)
    return codes
