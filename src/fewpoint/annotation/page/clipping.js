// The height cut and the cross-section, as planes. A position is shown if ax + by + cz + d >= 0 for each plane.

import { computeDotProduct } from "./camera.js";

/** @import { Bounds, Vector } from "./protocol.js" */
/** @import { Section, State } from "./state.js" */

export const MAX_CLIP_PLANE_COUNT = 6;

/**
 * Return the horizontal unit vector across a section, which points away from its camera.
 * @param {Section} section
 */
export function getSectionNormal({ direction }) {
  return [-direction[1], direction[0], 0];
}

/** @param {State} state */
export function getSectionWidth(state) {
  return state.sectionWidth * (state.status?.scan?.spacing ?? 1);
}

/**
 * @param {Vector} center
 * @param {Vector} normal
 * @param {number} thickness
 */
function createSlabPlanes(center, normal, thickness) {
  const offset = computeDotProduct(normal, center);
  return [
    [...normal, thickness / 2 - offset],
    [...normal.map((value) => -value), thickness / 2 + offset],
  ];
}

/** @param {State} state */
export function computeClipPlanes(state) {
  const { minHeight, maxHeight, section } = state;
  const planes = [];
  if (minHeight !== null) planes.push([0, 0, 1, -minHeight]);
  if (maxHeight !== null) planes.push([0, 0, -1, maxHeight]);
  if (section) {
    planes.push(...createSlabPlanes(section.center, section.direction, section.length));
    planes.push(...createSlabPlanes(section.center, getSectionNormal(section), getSectionWidth(state)));
  }
  return planes;
}

/**
 * @param {number[][]} planes
 * @param {Vector} position
 */
export function isPositionClipped(planes, position) {
  return planes.some((plane) => computeDotProduct(plane, position) + plane[3] < 0);
}

/**
 * Return the changes of the state that make `position` visible. H can restore a height cut that they lift.
 * @param {State} state
 * @param {Vector} position
 * @returns {Partial<State>}
 */
export function revealPosition(state, position) {
  const { minHeight, maxHeight } = state;
  const isClipped = isPositionClipped(computeClipPlanes(state), position);
  const suspendedCut = minHeight === null && maxHeight === null ? state.suspendedCut : { minHeight, maxHeight };
  return {
    hiddenClassIds: new Set(),
    ...(isClipped && { minHeight: null, maxHeight: null, section: null, suspendedCut }),
  };
}

/**
 * @param {number[][]} planes
 * @param {Bounds} bounds
 */
export function isBoxClipped(planes, [low, high]) {
  return planes.some((plane) => {
    const farthestCorner = low.map((value, axis) => (plane[axis] > 0 ? high[axis] : value));
    return isPositionClipped([plane], farthestCorner);
  });
}
