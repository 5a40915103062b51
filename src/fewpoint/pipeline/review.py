"""What a report shows of one scan: a sample of its points for pictures, and its most doubtful regions."""

from dataclasses import dataclass

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.records import ArrayRecord
from fewpoint.pipeline.relabel import ClassCodes, RelabelOptions, get_replaceable_mask, relabel_points
from fewpoint.pipeline.writer import ChunkPrediction
from fewpoint.quality.regions import MIN_DOUBT, Region, RegionFinder
from fewpoint.scans.scan import Scan
from fewpoint.scans.strays import is_in_box

MAX_SAMPLE_COUNT = 400_000


@dataclass(frozen=True)
class PointSample(ArrayRecord):
    """Each array has a row for each point."""

    xyz: np.ndarray  # in the scan's frame, with z up
    labels: np.ndarray
    doubts: np.ndarray  # the probability that the label is wrong


@dataclass(frozen=True)
class ScanReview:
    sample: PointSample  # without strays
    bounds: np.ndarray  # (2, 3) in the scan's frame, without strays
    regions: list[Region]
    region_xyz: np.ndarray  # (region_count, 3) their positions in the scan's frame

    @property
    def doubtful_share(self) -> float:
        """The percentage of the points whose label is more likely wrong than right."""
        return 100 * np.count_nonzero(self.sample.doubts >= MIN_DOUBT) / max(len(self.sample.doubts), 1)


class ReviewCollector:
    """Takes a scan's points chunk by chunk, in bounded memory."""

    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self._stride = 1 + len(scan) // MAX_SAMPLE_COUNT
        self._samples: list[PointSample] = []
        self._region_finder = RegionFinder(scan)

    def add_prediction(
        self, cloud: PointCloud, start: int, prediction: ChunkPrediction, codes: ClassCodes, options: RelabelOptions
    ) -> None:
        """Add the labels as they are written. Those that the run may not replace are not in doubt."""
        assert prediction.codes is not None and prediction.confidence is not None
        labels = relabel_points(cloud, prediction.codes, codes, options, prediction.confidence).labels
        is_predicted = get_replaceable_mask(cloud, codes, options) & (prediction.codes >= 0)
        doubts = np.where(is_predicted, 1 - prediction.confidence, 0)
        self._region_finder.add_points(start, cloud.xyz, labels, np.where(labels == prediction.codes, doubts, 0))
        self.add_sample(cloud, labels, doubts)

    def add_sample(self, cloud: PointCloud, labels: np.ndarray, doubts: np.ndarray) -> None:
        rows = np.flatnonzero(cloud.get_usable_mask())[:: self._stride]
        sample = PointSample(self._scan.frame.transform(cloud.xyz[rows]), labels[rows], doubts[rows].astype(np.float32))
        box = self._scan.statistics.inlier_box
        self._samples.append(sample if box is None else sample.select_rows(is_in_box(sample.xyz, box)))

    def finish(self, regions: list[Region] | None = None) -> ScanReview:
        """Without `regions`, find those of the predictions."""
        regions = self._region_finder.find_regions() if regions is None else regions
        region_xyz = self._scan.frame.transform(np.array([region.position for region in regions]).reshape(-1, 3))
        return ScanReview(PointSample.concatenate(self._samples), self._scan.statistics.bounds, regions, region_xyz)
