// An orthographic camera. Its functions return new cameras and change none.

/** @import { Bounds, Pixel, Vector } from "./protocol.js" */

/**
 * @typedef {object} Camera
 * @property {Vector} target  the position at the center of the view
 * @property {number} yaw  radians about the z axis
 * @property {number} pitch  radians; π/2 looks straight down
 * @property {number} zoom  CSS pixels per unit of length
 * @property {number} width  CSS pixels
 * @property {number} height
 */

export const TOP_PITCH = Math.PI / 2;
const FIT_FRACTION = 0.97;

/** @returns {Camera} */
export function createCamera() {
  return { target: [0, 0, 0], yaw: 0.5, pitch: 0.75, zoom: 1, width: 1, height: 1 };
}

/**
 * @param {Vector} first
 * @param {Vector} second
 */
export function computeDotProduct(first, second) {
  return first[0] * second[0] + first[1] * second[1] + first[2] * second[2];
}

/**
 * @param {Vector} start
 * @param {Vector} direction
 * @param {number} factor
 */
export function addScaledVector(start, direction, factor) {
  return start.map((value, axis) => value + factor * direction[axis]);
}

/**
 * Return the unit vectors that point right, down and away from the eye.
 * @param {Camera} camera
 * @returns {[Vector, Vector, Vector]}
 */
function computeAxes({ yaw, pitch }) {
  const [sinYaw, cosYaw] = [Math.sin(yaw), Math.cos(yaw)];
  const [sinPitch, cosPitch] = [Math.sin(pitch), Math.cos(pitch)];
  return [
    [cosYaw, sinYaw, 0],
    [sinYaw * sinPitch, -cosYaw * sinPitch, -cosPitch],
    [-sinYaw * cosPitch, cosYaw * cosPitch, -sinPitch],
  ];
}

/**
 * Return the 3 × 4 matrix from a position to x, y and depth in CSS pixels.
 * @param {Camera} camera
 */
export function computeProjection(camera) {
  const center = [camera.width / 2, camera.height / 2, 0];
  return computeAxes(camera).map((axis, row) => [
    ...axis.map((value) => value * camera.zoom),
    center[row] - camera.zoom * computeDotProduct(axis, camera.target),
  ]);
}

/**
 * @param {number[][]} projection
 * @param {Vector} position
 */
export function projectPosition(projection, position) {
  return projection.map((row) => computeDotProduct(row, position) + row[3]);
}

/**
 * Return the lowest and the highest x, y and depth of a box.
 * @param {number[][]} projection
 * @param {Bounds} bounds
 * @returns {Bounds}
 */
export function projectBounds(projection, [low, high]) {
  const halfSize = high.map((value, axis) => (value - low[axis]) / 2);
  const center = projectPosition(projection, addScaledVector(low, halfSize, 1));
  const radii = projection.map((row) => computeDotProduct(row.map(Math.abs), halfSize));
  return [addScaledVector(center, radii, -1), addScaledVector(center, radii, 1)];
}

/**
 * Return the position that is drawn at a pixel and has the depth of the camera's target.
 * @param {Camera} camera
 * @param {Pixel} pixel
 */
export function unprojectPixel(camera, [x, y]) {
  const [right, down] = computeAxes(camera);
  const shifted = addScaledVector(camera.target, right, (x - camera.width / 2) / camera.zoom);
  return addScaledVector(shifted, down, (y - camera.height / 2) / camera.zoom);
}

/**
 * Move the view's content by this many pixels.
 * @param {Camera} camera
 * @param {number} deltaX
 * @param {number} deltaY
 * @returns {Camera}
 */
export function panCamera(camera, deltaX, deltaY) {
  return { ...camera, target: unprojectPixel(camera, [camera.width / 2 - deltaX, camera.height / 2 - deltaY]) };
}

/**
 * Apply `changes` so that `pivot` stays at the same pixel.
 * @param {Camera} camera
 * @param {Vector} pivot
 * @param {Partial<Camera>} changes
 */
export function transformAboutPivot(camera, pivot, changes) {
  const [x, y] = projectPosition(computeProjection(camera), pivot);
  return panCamera({ ...camera, ...changes, target: pivot }, x - camera.width / 2, y - camera.height / 2);
}

/**
 * @param {Camera} camera
 * @param {Bounds} bounds
 * @returns {Camera}
 */
export function fitCamera(camera, bounds) {
  const target = bounds[0].map((low, axis) => (low + bounds[1][axis]) / 2);
  const [low, high] = projectBounds(computeProjection({ ...camera, zoom: 1 }), bounds);
  const zoom = FIT_FRACTION * Math.min(camera.width / (high[0] - low[0]), camera.height / (high[1] - low[1]));
  return { ...camera, target, zoom: Number.isFinite(zoom) ? zoom : 1 };
}
