// The 3D view: redraws when its inputs change, and finds the drawn point at a pixel.

import { computeProjection, projectBounds } from "./camera.js";
import { computeClipPlanes, isPositionClipped } from "./clipping.js";
import { getElement } from "./dom.js";
import { NodeCache } from "./node_cache.js";
import { CLASS_ID_MASK, VERTEX_FLOAT_COUNT } from "./protocol.js";
import { Renderer, computePointSize } from "./renderer.js";
import { getClasses } from "./state.js";

/** @import { Pixel, Vector } from "./protocol.js" */
/** @import { State, Store } from "./state.js" */

/** @typedef {{node: number, offset: number, position: Vector}} PickedPoint */

/** @type {(keyof State)[]} */
const VIEW_KEYS = ["camera", "minHeight", "maxHeight", "section", "sectionWidth", "pointBudget", "colorMode"];

export class Scene {
  #store;
  #renderer;
  #cache;
  #isDrawScheduled = false;

  /** @param {Store} store */
  constructor(store) {
    const canvas = getElement("cloud", HTMLCanvasElement);
    this.#store = store;
    this.#renderer = new Renderer(canvas);
    this.#cache = new NodeCache(store, this.#renderer, () => this.#scheduleDraw());

    const resizeCamera = () => {
      const size = { width: Math.max(canvas.clientWidth, 1), height: Math.max(canvas.clientHeight, 1) };
      store.update({ camera: { ...store.state.camera, ...size } });
    };
    resizeCamera();
    new ResizeObserver(resizeCamera).observe(canvas);
    addEventListener("resize", resizeCamera); // also fires when only the pixel ratio changes
    canvas.addEventListener("webglcontextlost", () => {
      store.update({ error: "The browser reset its graphics context. Reload the page; your edits are saved." });
    });

    store.subscribe([...VIEW_KEYS, "status", "search"], () => this.#cache.refresh());
    store.subscribe([...VIEW_KEYS, "hiddenClassIds", "pointScale", "question", "review", "search"], () =>
      this.#scheduleDraw(),
    );
    let drawnPalette = "";
    store.subscribe(["status"], (state) => {
      const palette = getClasses(state)
        .map(({ id, colour }) => `${id}${colour}`)
        .join();
      if (palette !== drawnPalette) this.#scheduleDraw();
      drawnPalette = palette;
    });
  }

  get drawableNodes() {
    return this.#cache.getDrawableNodes();
  }

  get selection() {
    return this.#cache.selection;
  }

  /**
   * Return the nearest to the eye of the drawn points that cover a pixel, or else the closest one within `maxDistance`.
   * @param {Pixel} pixel
   * @param {number} maxDistance  CSS pixels
   * @returns {PickedPoint | null}
   */
  pickPoint([x, y], maxDistance) {
    const { state } = this.#store;
    const projection = computeProjection(state.camera);
    const [rowX, rowY, rowDepth] = projection;
    const planes = computeClipPlanes(state);
    // Slightly more than the drawn radius, so that a click does not fall through a gap in the nearest surface.
    const coverRadius = 0.75 * computePointSize(state, this.selection.coverage);
    const radius = Math.max(maxDistance, coverRadius);
    let best = null;
    let [bestDistance, bestDepth] = [Infinity, Infinity];
    for (const { index, node, vertices, labels } of this.drawableNodes) {
      const [low, high] = projectBounds(projection, node.summary.bounds);
      if (x < low[0] - radius || x > high[0] + radius || y < low[1] - radius || y > high[1] + radius) continue;
      for (let offset = 0; offset < labels.length; offset++) {
        const start = offset * VERTEX_FLOAT_COUNT;
        const deltaX = projectVertex(rowX, vertices, start) - x;
        if (Math.abs(deltaX) > radius) continue;
        const distance = Math.max(Math.hypot(deltaX, projectVertex(rowY, vertices, start) - y), coverRadius);
        const depth = projectVertex(rowDepth, vertices, start);
        if (distance > radius || distance > bestDistance || (distance === bestDistance && depth >= bestDepth)) continue;
        const position = [...vertices.subarray(start, start + 3)];
        if (state.hiddenClassIds.has(labels[offset] & CLASS_ID_MASK) || isPositionClipped(planes, position)) continue;
        best = { node: index, offset, position };
        [bestDistance, bestDepth] = [distance, depth];
      }
    }
    return best;
  }

  /**
   * Return the lowest and highest z among the loaded points inside `planes`, or null if there are none.
   * @param {number[][]} planes
   */
  findHeightRange(planes) {
    let [low, high] = [Infinity, -Infinity];
    for (const { vertices } of this.drawableNodes) {
      for (let start = 0; start < vertices.length; start += VERTEX_FLOAT_COUNT) {
        const z = vertices[start + 2];
        if ((z >= low && z <= high) || planes.some((plane) => projectVertex(plane, vertices, start) < 0)) continue;
        [low, high] = [Math.min(low, z), Math.max(high, z)];
      }
    }
    return low <= high ? [low, high] : null;
  }

  #scheduleDraw() {
    if (this.#isDrawScheduled) return;
    this.#isDrawScheduled = true;
    requestAnimationFrame(() => {
      this.#isDrawScheduled = false;
      const { state } = this.#store;
      const pointSize = computePointSize(state, this.selection.coverage);
      this.#renderer.drawScene(state, this.drawableNodes, pointSize);
    });
  }
}

/**
 * @param {number[]} row  a plane, or a row of a projection
 * @param {Float32Array} vertices
 * @param {number} start  the index of the vertex's x
 */
function projectVertex(row, vertices, start) {
  return row[0] * vertices[start] + row[1] * vertices[start + 1] + row[2] * vertices[start + 2] + row[3];
}
