"""The experiments of the Meta-3DSeg paper. Scores are in %."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewpoint.benchmarks.shapes import score_parts
from fewpoint.core.errors import FewpointError, require_extra
from fewpoint.datasets.shapes import list_part_categories
from fewpoint.estimators.part_segmenter import PartSegmenter

Row = dict[str, str | float]  # by column title


@dataclass(frozen=True)
class Meta3DSegStudy:
    """Each setting is trained once, without the categories `leave_out`. Its weights are kept for later tables."""

    data: Path
    leave_out: Sequence[str]
    output_directory: Path
    preset: str = "paper"
    steps: int | None = None
    device: str = "cpu"

    def iter_rows(
        self,
        settings: Sequence[str],
        shot_counts: Sequence[int],
        point_counts: Sequence[int],
        category_names: Sequence[str] = (),
        draw_count: int | None = None,
    ) -> Iterator[Row]:
        """Yield the scores of each combination, on `category_names` or else on all the categories left out.

        settings: "A" to "D", or "fused".
        draw_count: the number of random draws of examples, which all rows share. If None, the first shapes are taken.
        """
        for name in category_names:
            if name.lower() not in map(str.lower, self.leave_out):
                raise FewpointError(f"category: expected one of {', '.join(self.leave_out)}, got {name!r}.")
        categories = list_part_categories(self.data, only=category_names or self.leave_out)
        support_seeds = range(draw_count) if draw_count else [None]
        for setting in settings:
            model = PartSegmenter() if setting == "fused" else self._create_model(setting)
            for shots, point_count in itertools.product(shot_counts, point_counts):
                reports = [score_parts(model, categories, shots, point_count, seed) for seed in support_seeds]
                mious = [report["miou"] for report in reports]
                row: Row = {"Method": setting if setting == "fused" else f"meta-3dseg {setting}", "Shots": shots}
                if len(point_counts) > 1:
                    row["Points"] = point_count
                for name in reports[0]["categories"]:
                    row[name] = float(np.mean([report["categories"][name]["miou"] for report in reports]))
                row["mIoU"] = float(np.mean(mious))
                if len(reports) > 1:
                    row["Deviation"] = float(np.std(mious, ddof=1))
                yield row | {"Accuracy": float(np.mean([report["accuracy"] for report in reports]))}

    def _create_model(self, setting: str) -> PartSegmenter:
        with require_extra("torch"):
            from fewpoint.training.meta_3dseg import train_meta_3dseg
        run_settings = [self.data, sorted(self.leave_out), {"preset": self.preset, "steps": self.steps}]
        path = self.output_directory / f"{setting}-{zlib.crc32(repr(run_settings).encode()):08x}.weights"
        if not path.exists():
            self.output_directory.mkdir(parents=True, exist_ok=True)
            categories = list_part_categories(self.data, leave_out=self.leave_out)
            train_meta_3dseg(categories, path, setting, preset=self.preset, steps=self.steps, device=self.device)
        return PartSegmenter("meta-3dseg", weights=path, device=self.device)
