// The page's one state. Modules change it through `store.update`, which redraws the page.

import { createCamera } from "./camera.js";

/** @import { Camera } from "./camera.js" */
/** @import { LabelClass, Pixel, SearchResult, SessionStatus, Suggestion, SuspectRegion, Vector } from "./protocol.js" */

/** @typedef {"click" | "brush" | "box" | "lasso" | "segment" | "erase" | "section"} Tool */
/** @typedef {"result" | "labels" | "changes" | "confidence" | "objects" | "colour" | "intensity" | "height"} ColorMode */

/**
 * @typedef {object} Gesture  a drag in progress
 * @property {Tool | "rotate" | "pan"} kind
 * @property {Pixel[]} path
 * @property {Vector | null} pivot
 */

/**
 * @typedef {object} Section  a vertical slab
 * @property {Vector} center
 * @property {Vector} direction  a horizontal unit vector along the drawn line
 * @property {number} length
 * @property {Camera} previousCamera
 */

/**
 * @typedef {object} Question
 * @property {Suggestion | null} suggestion  null while the next one is requested
 * @property {ColorMode} previousColorMode
 */

/**
 * @typedef {object} Review
 * @property {SuspectRegion[]} regions
 * @property {number} index
 * @property {Vector[]} positions  of that region, the most central one first; empty while they are requested
 * @property {number} radius  about the first position, in the scan's unit
 */

/**
 * @typedef {object} State
 * @property {SessionStatus | null} status
 * @property {boolean} isConnected
 * @property {number} pendingActionCount
 * @property {boolean} isStreaming  whether points or labels that the view needs are still being fetched
 * @property {string | null} error  stays until the user dismisses it
 * @property {string | null} message  stays until the next action
 * @property {number | null} activeClassId
 * @property {Set<number>} hiddenClassIds
 * @property {Tool} tool
 * @property {number} brushRadius  CSS pixels
 * @property {boolean} includeOccluded
 * @property {Camera} camera
 * @property {boolean} isCameraAutomatic  whether the camera follows the scan's bounds while it loads
 * @property {ColorMode} colorMode
 * @property {number} pointScale
 * @property {number} pointBudget
 * @property {number | null} minHeight
 * @property {number | null} maxHeight
 * @property {{minHeight: number | null, maxHeight: number | null} | null} suspendedCut  while all heights are shown
 * @property {Section | null} section
 * @property {number} sectionWidth  in point spacings
 * @property {Question | null} question
 * @property {Review | null} review
 * @property {SearchResult & {minSimilarity: number} | null} search  while its matches are shown
 * @property {boolean} isAnalyzing
 * @property {number[]} skippedPointIndices
 * @property {Gesture | null} gesture
 * @property {Pixel | null} cursor
 */

export class Store {
  /** @type {Readonly<State>} */
  state = {
    status: null,
    isConnected: true,
    pendingActionCount: 0,
    isStreaming: true,
    error: null,
    message: null,
    activeClassId: null,
    hiddenClassIds: new Set(),
    tool: "click",
    brushRadius: 14,
    includeOccluded: false,
    camera: createCamera(),
    isCameraAutomatic: true,
    colorMode: "result",
    pointScale: 1.6,
    pointBudget: 2_000_000,
    minHeight: null,
    maxHeight: null,
    suspendedCut: null,
    section: null,
    sectionWidth: 16,
    question: null,
    review: null,
    search: null,
    isAnalyzing: false,
    skippedPointIndices: [],
    gesture: null,
    cursor: null,
  };

  /** @type {{keys: (keyof State)[], listener: (state: State) => void}[]} */
  #subscriptions = [];

  /**
   * Call `listener` now, and after each update that changes one of `keys`.
   * @param {(keyof State)[]} keys
   * @param {(state: State) => void} listener
   */
  subscribe(keys, listener) {
    this.#subscriptions.push({ keys, listener });
    listener(this.state);
  }

  /** @param {Partial<State>} changes */
  update(changes) {
    const previous = this.state;
    const current = { ...previous, ...changes };
    this.state = current;
    for (const { keys, listener } of this.#subscriptions) {
      if (keys.some((key) => current[key] !== previous[key])) listener(this.state);
    }
  }
}

/**
 * @param {State} state
 * @returns {LabelClass[]}
 */
export function getClasses(state) {
  return state.status?.classes ?? [];
}

/** @param {State} state */
export function getActiveClass(state) {
  return getClasses(state).find(({ id }) => id === state.activeClassId);
}

/**
 * Return the mode that shows the scan's own appearance.
 * @param {State} state
 * @returns {ColorMode}
 */
export function getScanColorMode(state) {
  const scan = state.status?.scan;
  if (scan?.has_colour) return "colour";
  return scan?.intensity_range ? "intensity" : "height";
}
