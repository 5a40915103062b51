// The user's actions on the camera and the cross-section.

import { TOP_PITCH, addScaledVector, fitCamera, panCamera, transformAboutPivot, unprojectPixel } from "./camera.js";
import { computeClipPlanes, getSectionNormal, getSectionWidth } from "./clipping.js";

/** @import { Camera } from "./camera.js" */
/** @import { Pixel, Vector } from "./protocol.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Store } from "./state.js" */

const RADIANS_PER_PIXEL = 1 / 200;
const ROOM_PITCH = 1.1; // steep, so that the walls hide little
const MIN_ZOOM_RATIO = 0.05; // to the zoom that fits the scan
const MAX_PIXELS_PER_SPACING = 200;
const SECTION_FIT_FRACTION = 0.85;

export class Navigation {
  #store;
  #scene;

  /**
   * @param {Store} store
   * @param {Scene} scene
   */
  constructor(store, scene) {
    this.#store = store;
    this.#scene = scene;
    let fittedLayout = "";
    store.subscribe(["status", "camera"], ({ status, camera, isCameraAutomatic }) => {
      const scan = status?.scan;
      if (!scan || !isCameraAutomatic) return;
      const layout = `${scan.bounds} ${scan.room_cut_height} ${camera.width} ${camera.height}`;
      if (layout === fittedLayout) return;
      fittedLayout = layout;
      const pitch = scan.room_cut_height === null ? camera.pitch : ROOM_PITCH;
      store.update({ camera: fitCamera({ ...camera, pitch }, scan.bounds), maxHeight: scan.room_cut_height });
    });
  }

  /**
   * @param {number} deltaX
   * @param {number} deltaY
   */
  panView(deltaX, deltaY) {
    this.#setCamera(panCamera(this.#store.state.camera, deltaX, deltaY));
  }

  /**
   * @param {Vector} pivot
   * @param {number} deltaX
   * @param {number} deltaY
   */
  rotateView(pivot, deltaX, deltaY) {
    const { camera } = this.#store.state;
    const yaw = camera.yaw - deltaX * RADIANS_PER_PIXEL;
    const pitch = Math.min(Math.max(camera.pitch + deltaY * RADIANS_PER_PIXEL, -TOP_PITCH), TOP_PITCH);
    this.#setCamera(transformAboutPivot(camera, pivot, { yaw, pitch }));
  }

  /**
   * @param {Pixel} pixel  stays in place
   * @param {number} factor
   */
  zoomView(pixel, factor) {
    const { camera, status } = this.#store.state;
    if (!status?.scan) return;
    const minZoom = MIN_ZOOM_RATIO * fitCamera(camera, status.scan.bounds).zoom;
    const zoom = Math.min(Math.max(camera.zoom * factor, minZoom), MAX_PIXELS_PER_SPACING / status.scan.spacing);
    this.#setCamera(transformAboutPivot(camera, unprojectPixel(camera, pixel), { zoom }));
  }

  showWholeScan() {
    this.closeSection();
    const { camera, status } = this.#store.state;
    if (status?.scan) this.#setCamera(fitCamera(camera, status.scan.bounds));
  }

  showFromAbove() {
    const { camera } = this.#store.state;
    if (camera.pitch !== TOP_PITCH || camera.yaw) this.#setCamera({ ...camera, yaw: 0, pitch: TOP_PITCH });
  }

  /** Look straight down, so that a line on the screen is a line on the ground. */
  prepareSection() {
    this.closeSection();
    const { camera } = this.#store.state;
    const target = this.#scene.pickPoint([camera.width / 2, camera.height / 2], camera.height / 8)?.position;
    this.#setCamera({
      ...camera,
      target: camera.pitch === TOP_PITCH ? camera.target : (target ?? camera.target),
      pitch: TOP_PITCH,
    });
  }

  /**
   * Show the slab along a line that was drawn on the view from above.
   * @param {Pixel} startPixel
   * @param {Pixel} endPixel
   */
  openSection(startPixel, endPixel) {
    const { state } = this.#store;
    const { camera } = state;
    const start = unprojectPixel(camera, startPixel);
    const [deltaX, deltaY] = addScaledVector(unprojectPixel(camera, endPixel), start, -1);
    const length = Math.hypot(deltaX, deltaY);
    const direction = [deltaX / length, deltaY / length, 0];
    const center = addScaledVector(start, direction, length / 2);
    const section = { center, direction, length, previousCamera: camera };
    const heightRange = length ? this.#scene.findHeightRange(computeClipPlanes({ ...state, section })) : null;
    if (!heightRange) {
      this.#store.update({ message: "No points lie along that line." });
      return;
    }
    const [low, high] = heightRange;
    const zoom = SECTION_FIT_FRACTION * Math.min(camera.width / length, camera.height / (high - low));
    const target = [center[0], center[1], (low + high) / 2];
    const sideCamera = { ...camera, target, zoom, yaw: Math.atan2(deltaY, deltaX), pitch: 0 };
    this.#store.update({ section, tool: "lasso", camera: sideCamera });
  }

  /** @param {1 | -1} sign  1 moves the slab away from the camera, by its own width */
  stepSection(sign) {
    const { state } = this.#store;
    if (!state.section) return;
    const normal = getSectionNormal(state.section);
    const distance = sign * getSectionWidth(state);
    this.#store.update({
      section: { ...state.section, center: addScaledVector(state.section.center, normal, distance) },
      camera: { ...state.camera, target: addScaledVector(state.camera.target, normal, distance) },
    });
  }

  closeSection() {
    const { section, camera } = this.#store.state;
    if (!section) return;
    this.#store.update({
      section: null,
      camera: { ...section.previousCamera, width: camera.width, height: camera.height },
    });
  }

  /** @param {Camera} camera */
  #setCamera(camera) {
    this.#store.update({ camera, isCameraAutomatic: false });
  }
}
