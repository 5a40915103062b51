"""Soft matching of two aligned shapes' landmarks, by entropic optimal transport.

The cost is fused (Vayer et al. 2019): matched landmarks should have similar descriptors, lie close together once the
source is deformed onto the target, and preserve geodesic distances.
"""

from typing import NamedTuple

import numpy as np

from fewpoint.classifiers.alignment import Landmarks
from fewpoint.core.linalg import compute_squared_distances

DESCRIPTOR_COST_WEIGHT = 0.2
POSITION_COST_WEIGHT = 0.3
ANCHOR_COUNT = 64  # the landmarks to which geodesic distances are compared
TEMPERATURES = (0.06, 0.06, 0.03, 0.03)  # the entropic regularization of each deformation step
FINAL_TEMPERATURE = 0.03
SINKHORN_ITERATION_COUNT = 4
AFFINE_PENALTY = 0.1  # ridge penalty per landmark on the linear part of the deformation
DEFORMATION_BANDWIDTH = 0.4  # of the Gaussian that smooths the residual deformation, in mean geodesic distances

_MAX_EXPONENT = 40  # exp(−40) is still a normal float32; subnormal numbers are slow
_MIN_COST = 1e-9  # callers divide by the cost


class Matching(NamedTuple):
    cost: float
    plan: np.ndarray  # (source_count, target_count) weights, with rows that sum to 1


def match_landmarks(source: Landmarks, target: Landmarks, rotation: np.ndarray, column_balance: float) -> Matching:
    """Alternate between a transport plan and a smooth deformation of the rotated `source` onto `target`.

    A `column_balance` of 1 forces equal mass on all target landmarks. Lower values let parts differ in size.
    """
    rotated = source.xyz @ rotation
    affine_projection = _make_affine_projection(rotated)
    geodesic_smoother = _make_geodesic_smoother(source.geodesics)
    source_geodesics = source.geodesics[:, :ANCHOR_COUNT]
    descriptor_costs = DESCRIPTOR_COST_WEIGHT * compute_squared_distances(source.descriptors, target.descriptors)
    costs = descriptor_costs + POSITION_COST_WEIGHT * compute_squared_distances(rotated, target.xyz)
    for temperature in TEMPERATURES:
        plan = _solve_sinkhorn(costs, temperature, column_balance)
        matched_xyz = plan @ target.xyz
        deformed = rotated + affine_projection @ (matched_xyz - rotated)
        deformed += geodesic_smoother @ (matched_xyz - deformed)
        target_geodesics = (plan[:ANCHOR_COUNT] @ target.geodesics).T
        costs = (
            descriptor_costs
            + POSITION_COST_WEIGHT * compute_squared_distances(deformed, target.xyz)
            + compute_squared_distances(source_geodesics, target_geodesics) / source_geodesics.shape[1]
        )
    plan = _solve_sinkhorn(costs, FINAL_TEMPERATURE, column_balance)
    return Matching(max(float(np.vecdot(plan, costs).mean()), _MIN_COST), plan)


def _make_affine_projection(xyz: np.ndarray) -> np.ndarray:
    """Return the (count, count) matrix that replaces displacements of `xyz` by their regularized affine fit."""
    homogeneous = np.column_stack([xyz, np.ones(len(xyz), np.float32)])
    penalty = len(xyz) * np.diag(np.array([AFFINE_PENALTY, AFFINE_PENALTY, AFFINE_PENALTY, 0], np.float32))
    return homogeneous @ np.linalg.solve(homogeneous.T @ homogeneous + penalty, homogeneous.T)


def _make_geodesic_smoother(geodesics: np.ndarray) -> np.ndarray:
    """Return the (count, count) matrix that averages values along the surface."""
    weights = np.exp(-np.minimum((geodesics / DEFORMATION_BANDWIDTH) ** 2, _MAX_EXPONENT))
    return weights / weights.sum(1, keepdims=True)


def _solve_sinkhorn(costs: np.ndarray, temperature: float, column_balance: float) -> np.ndarray:
    """Return an unbalanced transport plan: its rows sum to 1, and its column sums are only roughly equal."""
    plan = np.exp(np.maximum((costs.min(1, keepdims=True) - costs) / temperature, -_MAX_EXPONENT))
    source_count, target_count = plan.shape
    column_scales = np.ones(target_count, np.float32)
    for _ in range(SINKHORN_ITERATION_COUNT):
        row_scales = 1 / (plan @ column_scales)
        column_masses = row_scales @ plan * (target_count / source_count)
        column_scales = (column_masses + 1e-6) ** -column_balance
    plan *= column_scales
    return plan / plan.sum(1, keepdims=True)
