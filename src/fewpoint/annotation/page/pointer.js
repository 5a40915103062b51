// Turns pointer events on the view into gestures, and finished gestures into actions.

import { getElement } from "./dom.js";

/** @import { Application } from "./main.js" */
/** @import { Pixel } from "./protocol.js" */
/** @import { Gesture, State } from "./state.js" */

const MouseButton = Object.freeze({ LEFT: 0, MIDDLE: 1, RIGHT: 2 });
const MAX_CLICK_TRAVEL = 4; // CSS pixels; a longer drag rotates the view
const CLICK_PICK_DISTANCE = 8;
const PIVOT_PICK_DISTANCE = 40;
const WHEEL_PIXELS_PER_E_FOLD = 400;
const WHEEL_LINES_PER_E_FOLD = 12;

/**
 * @param {MouseEvent} event
 * @returns {Pixel}
 */
function getPixel(event) {
  return [event.offsetX, event.offsetY];
}

/**
 * @param {PointerEvent} event
 * @param {State} state
 * @returns {Gesture["kind"]}
 */
function getGestureKind(event, state) {
  if (event.shiftKey || event.button === MouseButton.MIDDLE) return "pan";
  const isRotation = event.button === MouseButton.RIGHT || state.question !== null;
  if (state.tool === "section" && isRotation) return "pan"; // the line must be drawn from above
  return isRotation ? "rotate" : state.tool;
}

/**
 * Return the corners of the rectangle between the ends of `path`.
 * @param {Pixel[]} path
 * @returns {Pixel[]}
 */
export function getBoxCorners(path) {
  const [[startX, startY], [endX, endY]] = [path[0], path[path.length - 1]];
  return [
    [startX, startY],
    [endX, startY],
    [endX, endY],
    [startX, endY],
  ];
}

/**
 * @param {Application} application
 * @param {Gesture} gesture
 * @param {Pixel} pixel
 */
function continueGesture({ store, scene, navigation }, gesture, pixel) {
  const { path } = gesture;
  let { kind, pivot } = gesture;
  const [deltaX, deltaY] = pixel.map((value, axis) => value - path[path.length - 1][axis]);
  const travel = Math.hypot(pixel[0] - path[0][0], pixel[1] - path[0][1]);
  if ((kind === "click" || kind === "segment") && travel > MAX_CLICK_TRAVEL) kind = "rotate";
  if (kind === "pan") navigation.panView(deltaX, deltaY);
  if (kind === "rotate") {
    const { question, camera } = store.state;
    pivot ??=
      question?.suggestion?.position ?? scene.pickPoint(path[0], PIVOT_PICK_DISTANCE)?.position ?? camera.target;
    navigation.rotateView(pivot, deltaX, deltaY);
  }
  store.update({ gesture: { kind, pivot, path: [...path, pixel] } });
}

/**
 * @param {Application} application
 * @param {Gesture} gesture
 */
function finishGesture({ store, scene, labelling, navigation }, { kind, path }) {
  if (kind === "click" || kind === "segment") {
    const point = scene.pickPoint(path[0], CLICK_PICK_DISTANCE);
    if (point) labelling.labelPickedPoint(point, kind === "click" ? "label_point" : "label_segment");
  } else if (kind === "brush" || kind === "erase") {
    labelling.labelRegion(path, store.state.brushRadius);
  } else if (kind === "box" || kind === "lasso") {
    labelling.labelRegion(kind === "box" ? getBoxCorners(path) : path, null);
  } else if (kind === "section") {
    navigation.openSection(path[0], path[path.length - 1]);
  }
}

/** @param {Application} application */
export function bindPointer(application) {
  const { store, navigation } = application;
  const canvas = getElement("overlay", HTMLCanvasElement);
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
    store.update({ gesture: { kind: getGestureKind(event, store.state), path: [getPixel(event)], pivot: null } });
  });
  canvas.addEventListener("pointermove", (event) => {
    store.update({ cursor: getPixel(event) });
    if (store.state.gesture) continueGesture(application, store.state.gesture, getPixel(event));
  });
  canvas.addEventListener("pointerup", () => {
    const { gesture } = store.state;
    store.update({ gesture: null });
    if (gesture) finishGesture(application, gesture);
  });
  canvas.addEventListener("pointercancel", () => store.update({ gesture: null }));
  canvas.addEventListener("pointerleave", () => store.update({ cursor: null }));
  canvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      if (store.state.gesture) return; // the path drawn so far belongs to the present view
      const deltaPerEFold = event.deltaMode ? WHEEL_LINES_PER_E_FOLD : WHEEL_PIXELS_PER_E_FOLD;
      navigation.zoomView(getPixel(event), Math.exp(-event.deltaY / deltaPerEFold));
    },
    { passive: false },
  );
}
