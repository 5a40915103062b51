import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from instances.scenes import sample_box, sample_cylinder
from scipy.spatial.transform import Rotation

from fewpoint.instances.diameter import fit_stem_section


@given(st.floats(0.08, 1.5), st.floats(0, 15), st.floats(0.45, 1), st.integers(0, 100))
def test_a_leaning_and_partly_seen_stem_among_foliage_is_measured(diameter, lean, seen_share, seed):
    rng = np.random.default_rng(seed)
    stem = sample_cylinder(rng, diameter / 2, 2, 1500, 2 * np.pi * seen_share) - [0, 0, 1]
    stem = Rotation.from_euler("xz", [lean, 7 * seed], degrees=True).apply(stem) + rng.normal(0, 0.003, stem.shape)
    points = np.vstack([stem, rng.uniform(-1, 1, (100, 3))]) + [500_000, 4_000_000, 0]
    section = fit_stem_section(points[np.abs(points[:, 2]) < 0.3])
    assert abs(section.diameter / diameter - 1) < 0.05
    assert np.linalg.norm(section.center - [500_000, 4_000_000]) < 0.01


@given(st.integers(0, 100))
def test_foliage_walls_and_boxes_have_no_diameter(seed):
    rng = np.random.default_rng(seed)
    foliage = rng.uniform(-0.3, 0.3, (rng.integers(12, 300), 3)) * [3, 3, 1]
    box = sample_box(rng, (2, 1, 0.6), 100, base=-0.3)
    for points in (foliage, foliage * [1, 0, 1], foliage * [0, 0, 1], box):
        assert fit_stem_section(points) is None
