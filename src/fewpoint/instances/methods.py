"""The methods of splitting by name, and the voxel size that each needs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fewpoint.instances.config import CONFIG, MethodName, SplitSettings
from fewpoint.instances.contact import split_by_contact
from fewpoint.instances.convex import split_at_creases
from fewpoint.instances.crowns import split_crowns
from fewpoint.instances.leaves import split_by_tips
from fewpoint.instances.sampling import ClassSample
from fewpoint.instances.stems import split_by_stems
from fewpoint.instances.voxels import Voxels

_SIZE_STEPS_PER_OCTAVE = 8
_FALLBACK_VOXEL_METERS = 0.1  # for a class whose points all coincide, on the ground


class SplitMethod(NamedTuple):
    split: Callable[[Voxels, SplitSettings], np.ndarray]  # returns a (voxel_count,) non-negative object index
    needs_support: bool = False  # whether it reads `Voxels.support_xyz`


METHODS: dict[MethodName, SplitMethod] = {
    "contact": SplitMethod(split_by_contact),
    "convex": SplitMethod(split_at_creases),
    "leaves": SplitMethod(split_by_tips, needs_support=True),
    "stems": SplitMethod(split_by_stems),
    "crowns": SplitMethod(split_crowns),
}


class SplitPlan(NamedTuple):
    """The settings for one class of one scan."""

    method: MethodName
    settings: SplitSettings
    voxel_size: float  # meters

    @classmethod
    def from_sample(cls, sample: ClassSample, method: MethodName, settings: SplitSettings) -> "SplitPlan":
        size = _choose_voxel_size(sample, method) * (1 if method == "crowns" else settings.coarseness)
        # Rounded coordinates then leave the grid as it is.
        steps = round(_SIZE_STEPS_PER_OCTAVE * np.log2(size or _FALLBACK_VOXEL_METERS))
        return cls(method, settings, 2 ** (steps / _SIZE_STEPS_PER_OCTAVE))

    @property
    def needs_support(self) -> bool:
        return METHODS[self.method].needs_support

    def split(self, voxels: Voxels) -> np.ndarray:
        return METHODS[self.method].split(voxels, self.settings)


def _choose_voxel_size(sample: ClassSample, method: MethodName) -> float:
    if method == "crowns":
        size = min(CONFIG.crown_cell_meters, sample.top_height / CONFIG.crown_cells_per_height)
        return max(size, CONFIG.spacings_per_crown_cell * sample.spacing)
    size = max(CONFIG.spacings_per_voxel * sample.spacing, sample.top_height / CONFIG.max_voxels_per_height)
    if method == "stems":  # crowns are sparser than stems, and set the spacing
        return float(np.clip(size, *CONFIG.stem_voxel_range_meters))
    return size
