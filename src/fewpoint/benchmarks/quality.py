"""Score the confidence and the estimated IoU against the truth of labelled sites."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewpoint.benchmarks.site_runs import Site, SiteRun, list_sites
from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.core.metrics import evaluate
from fewpoint.core.progress import track_progress
from fewpoint.estimators.assessment import ScanAssessor
from fewpoint.estimators.segmenter import Segmenter
from fewpoint.pipeline.tile_predictions import open_tile_predictions
from fewpoint.quality.estimate import QualityEstimate
from fewpoint.scans.scan import Scan

BIN_COUNT = 10
BAD_MIOU, GOOD_MIOU = 50, 80
MIN_CONFIDENCE = 0.6
MIN_CLASS_COUNT = 3  # for one to be left out
ALL_ROW = "All"


class RunOutput(NamedTuple):
    codes: np.ndarray  # (point_count,)
    confidence: np.ndarray  # (point_count,)
    estimate: QualityEstimate


class RunScore(NamedTuple):
    true_miou: float
    estimate: QualityEstimate
    bin_gaps: np.ndarray  # (BIN_COUNT,) the sum of confidence minus correctness in each bin, over the point count


class RunLabeler:
    """Labels runs as `segment` does. Consecutive runs with one example share its fit."""

    def __init__(self) -> None:
        self._example: PointCloud | None = None
        self._model = Segmenter()

    def label_run(self, run: SiteRun) -> RunOutput:
        if run.example is not None and run.example is not self._example:
            self._example, self._model = run.example, Segmenter().fit(run.example)
        scan = Scan(run.scan)
        with Segmenter().open_fill_in(scan) if run.example is None else self._model.open_transfer(scan) as labeler:
            assessor = ScanAssessor(labeler)
            with open_tile_predictions(assessor, needs_confidence=True) as predict_chunk:
                prediction = predict_chunk(run.scan, 0)
        estimate = assessor.compute_estimate()
        assert prediction.codes is not None and prediction.confidence is not None and estimate is not None
        return RunOutput(prediction.codes, prediction.confidence, estimate)


def score_run(run: SiteRun, output: RunOutput) -> RunScore:
    """A point of a class that the examples lack is wrong for the calibration, and is not scored for the mIoU."""
    known_truth = np.where(np.isin(run.truth, run.get_example_codes()), run.truth, UNLABELLED)
    is_scored = _get_predicted_mask(run)
    confidence = output.confidence[is_scored]
    bins = np.minimum((confidence * BIN_COUNT).astype(int), BIN_COUNT - 1)
    bin_gaps = np.bincount(bins, confidence - (output.codes == run.truth)[is_scored], BIN_COUNT) / len(bins)
    return RunScore(evaluate(output.codes, known_truth)["miou"], output.estimate, bin_gaps)


def _get_predicted_mask(run: SiteRun) -> np.ndarray:
    """Return the points that have a true label and are no examples."""
    return (run.truth >= 0) & (True if run.scan.labels is None else run.scan.labels < 0)


def summarize_scores(scores: Sequence[RunScore]) -> dict[str, Any]:
    """Every run has the same weight, whatever its point count."""
    from scipy.stats import spearmanr

    true, estimated = np.array([(score.true_miou, score.estimate.miou) for score in scores]).T
    is_poor = np.array([score.estimate.rating == "poor" for score in scores])
    bin_gaps = np.array([score.bin_gaps for score in scores])
    is_ranked = np.ptp(true) > 0 and np.ptp(estimated) > 0
    return {
        "Runs": len(scores),
        "ECE (%)": float(100 * np.abs(bin_gaps.mean(axis=0)).sum()),
        "ECE of a run (%)": float(100 * np.abs(bin_gaps).sum(axis=1).mean()),
        "mIoU error": float(np.abs(estimated - true).mean()),
        "Rank correlation": f"{spearmanr(true, estimated).statistic:.2f}" if is_ranked else "",
        f"Poor, of under {BAD_MIOU}": f"{is_poor[true < BAD_MIOU].sum()} of {np.sum(true < BAD_MIOU)}",
        f"Poor, of over {GOOD_MIOU}": f"{is_poor[true > GOOD_MIOU].sum()} of {np.sum(true > GOOD_MIOU)}",
    }


def iter_estimate_rows(directories: Sequence[Path], tasks: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield a table row for each task, and one for all of their runs."""
    sites, labeler = list_sites(directories), RunLabeler()
    all_scores: list[RunScore] = []
    for task in tasks:
        runs = (run for site in track_progress(sites, "Sites") for run in site.iter_runs(task))
        if scores := [score_run(run, labeler.label_run(run)) for run in runs]:
            all_scores += scores
            yield {"Task": task} | summarize_scores(scores)
    if all_scores:
        yield {"Task": ALL_ROW} | summarize_scores(all_scores)


def iter_left_out_runs(site: Site) -> Iterator[tuple[SiteRun, int]]:
    """Yield the site's first transfer and its first run with clicks, without each of their classes in turn."""
    for task in ("transfer", "clicks"):
        for run in islice(site.iter_runs(task), 1):
            codes = run.get_example_codes()
            if len(codes) >= MIN_CLASS_COUNT:
                yield from ((run.without_class(code), code) for code in codes.tolist() if code in run.truth)


def measure_rejection(run: SiteRun, code: int, output: RunOutput) -> tuple[float, float]:
    """Return the percentages that MIN_CONFIDENCE rejects of the class `code`, and of the other points."""
    is_rejected = output.confidence < MIN_CONFIDENCE
    is_other = _get_predicted_mask(run) & (run.truth != code)
    return 100 * is_rejected[run.truth == code].mean(), 100 * is_rejected[is_other].mean()


def iter_rejection_rows(directories: Sequence[Path]) -> Iterator[dict[str, Any]]:
    """Yield a table row for each site that has enough classes, and one for all of their runs."""

    def make_row(title: str, shares: list[tuple[float, float]]) -> dict[str, Any]:
        left_out, others = np.mean(shares, axis=0).tolist()
        return {"Site": title, "Runs": len(shares), "Left-out class (%)": left_out, "Other points (%)": others}

    labeler = RunLabeler()
    all_shares: list[tuple[float, float]] = []
    for site in track_progress(list_sites(directories), "Sites"):
        if shares := [measure_rejection(run, code, labeler.label_run(run)) for run, code in iter_left_out_runs(site)]:
            all_shares += shares
            yield make_row(site.directory.name, shares)
    if all_shares:
        yield make_row(ALL_ROW, all_shares)
