// Draws the gesture in progress, the brush outline, the question's ring and a suspect region over the 3D view.

import { computeProjection, projectPosition } from "./camera.js";
import { getElement } from "./dom.js";
import { getBoxCorners } from "./pointer.js";
import { QUESTION_RING_RADIUS } from "./shaders.js";
import { getActiveClass } from "./state.js";

/** @import { Pixel, Vector } from "./protocol.js" */
/** @import { Gesture, State, Store } from "./state.js" */

const ERASER_COLOR = "#808080";
const STROKE_OPACITY = "b0"; // hexadecimal alpha
const MARK_RADIUS = 1.2; // CSS pixels
const FILL_OPACITY = "50";

/** @param {Pixel[]} pixels */
function createPolyline(pixels) {
  const polyline = new Path2D();
  for (const [x, y] of pixels) polyline.lineTo(x, y);
  return polyline;
}

/**
 * @param {number[]} center
 * @param {number} radius
 */
function createCircle([x, y], radius) {
  const circle = new Path2D();
  circle.arc(x, y, radius, 0, 2 * Math.PI);
  return circle;
}

/**
 * Draw a white line with a black border, which is visible on any background.
 * @param {CanvasRenderingContext2D} context
 * @param {Path2D} shape
 */
function drawOutline(context, shape) {
  Object.assign(context, { strokeStyle: "black", lineWidth: 4 }).stroke(shape);
  Object.assign(context, { strokeStyle: "white", lineWidth: 2 }).stroke(shape);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {State} state
 * @param {Gesture} gesture
 */
function drawGesture(context, state, { kind, path }) {
  const color = (kind !== "erase" && getActiveClass(state)?.colour) || ERASER_COLOR;
  if (kind === "brush" || kind === "erase") {
    Object.assign(context, { strokeStyle: color + STROKE_OPACITY, lineWidth: 2 * state.brushRadius });
    context.stroke(createPolyline(path));
  } else if (kind === "box" || kind === "lasso") {
    const polygon = createPolyline(kind === "box" ? getBoxCorners(path) : path);
    polygon.closePath();
    context.fillStyle = color + FILL_OPACITY;
    context.fill(polygon, "evenodd");
    drawOutline(context, polygon);
  } else if (kind === "section") {
    drawOutline(context, createPolyline([path[0], path[path.length - 1]]));
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Vector[]} positions
 * @param {number[][]} projection
 */
function drawMarks(context, positions, projection) {
  const marks = new Path2D();
  for (const position of positions) marks.addPath(createCircle(projectPosition(projection, position), MARK_RADIUS));
  Object.assign(context, { strokeStyle: "black", lineWidth: 2 }).stroke(marks);
  Object.assign(context, { fillStyle: "white" }).fill(marks);
}

/** @param {Store} store */
export function bindOverlay(store) {
  const canvas = getElement("overlay", HTMLCanvasElement);
  const context = canvas.getContext("2d");
  if (!context) throw new Error("This page needs a 2D canvas, which the browser does not provide.");
  store.subscribe(["camera", "gesture", "cursor", "tool", "brushRadius", "question", "review"], (state) => {
    const { camera, gesture, cursor, tool, question } = state;
    const width = Math.round(camera.width * devicePixelRatio);
    const height = Math.round(camera.height * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, camera.width, camera.height);
    Object.assign(context, { lineCap: "round", lineJoin: "round" });
    if (state.review) drawMarks(context, state.review.positions, computeProjection(camera));
    if (gesture) drawGesture(context, state, gesture);
    if (question?.suggestion) {
      const center = projectPosition(computeProjection(camera), question.suggestion.position);
      drawOutline(context, createCircle(center, QUESTION_RING_RADIUS));
    } else if (cursor && (tool === "brush" || tool === "erase")) {
      drawOutline(context, createCircle(cursor, state.brushRadius));
    }
  });
}
