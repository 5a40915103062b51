// Steps through the regions whose labels are probably wrong, and counts the objects of a class.

import { TAB_ID, requestJson } from "./api.js";
import { revealPosition } from "./clipping.js";
import { formatCount, getButton, getElement } from "./dom.js";
import { getActiveClass, getClasses } from "./state.js";

/** @import { Application } from "./main.js" */
/** @import { SuspectRegion, Vector } from "./protocol.js" */
/** @import { State, Store } from "./state.js" */

const REGION_VIEW_FRACTION = 0.2; // of the view's shorter side, for a region's radius
const MIN_VIEW_RADIUS = 15; // point spacings, so that a small region has surroundings

/**
 * Run `analysis` beside the queue of edits, which it would block for long.
 * @param {Store} store
 * @param {() => Promise<void>} analysis
 */
export async function runAnalysis(store, analysis) {
  store.update({ isAnalyzing: true, message: null });
  try {
    await analysis();
  } catch (error) {
    store.update({ error: error instanceof Error ? error.message : `${error}` });
  } finally {
    store.update({ isAnalyzing: false });
  }
}

/**
 * @param {Store} store
 * @param {SuspectRegion[]} regions
 * @param {number} index
 */
async function showRegion(store, regions, index) {
  if (index >= regions.length) {
    const message = regions.length ? "That was the last region." : "No region looks wrong.";
    store.update({ review: null, message });
    return;
  }
  const loading = { regions, index, positions: [], radius: 0 };
  store.update({ review: loading });
  /** @type {Vector[]} */
  const positions = await requestJson("read_region_positions", { tab: TAB_ID, index });
  const { state } = store;
  if (state.review !== loading || !state.status?.scan) return; // the user stopped while the request was under way
  const { camera } = state;
  const [center] = positions;
  const distances = positions.map((position) => Math.hypot(...position.map((value, axis) => value - center[axis])));
  const radius = Math.max(...distances);
  const viewRadius = Math.max(radius, MIN_VIEW_RADIUS * state.status.scan.spacing);
  const zoom = (REGION_VIEW_FRACTION * Math.min(camera.width, camera.height)) / viewRadius;
  store.update({
    review: { regions, index, positions, radius },
    camera: { ...camera, target: center, zoom },
    isCameraAutomatic: false,
    ...revealPosition(state, center),
  });
}

/**
 * @param {Application} application
 * @param {1 | -1} step
 */
function stepReview({ store, connection }, step) {
  const { review } = store.state;
  if (review?.positions.length) connection.runAction(() => showRegion(store, review.regions, review.index + step));
}

/** @param {State} state */
function updateReviewBar(state) {
  const { review } = state;
  getElement("review", HTMLElement).hidden = !review;
  if (!review) return;
  const region = review.regions[review.index];
  const name = getClasses(state).find(({ id }) => id === region.class_id)?.name ?? "a removed class";
  getElement("review-text", HTMLElement).textContent =
    `${review.index + 1} of ${review.regions.length}: ${formatCount(region.point_count)} points of ${name} look like`;
  const options = getClasses(state).map(({ id, name }) => new Option(name, `${id}`, false, id === region.likely_class_id));
  getElement("review-class", HTMLSelectElement).replaceChildren(...options);
  getButton("review-back").disabled = !review.index;
}

/** @param {Application} application */
function bindReviewBar(application) {
  const { store, connection } = application;
  const classList = getElement("review-class", HTMLSelectElement);
  classList.addEventListener("change", () => classList.blur()); // a focused list would take the letter keys
  getButton("review-apply").addEventListener("click", ({ detail: clickCount }) => {
    const { review, pendingActionCount } = store.state;
    if (!review?.positions.length || pendingActionCount || clickCount > 1) return; // never label an unseen region
    const parameters = { index: review.index, class_id: +classList.value };
    connection.sendEdit("label_suspect_region", parameters, () => stepReview(application, 1));
  });
  getButton("review-skip").addEventListener("click", () => stepReview(application, 1));
  getButton("review-back").addEventListener("click", () => stepReview(application, -1));
  getButton("review-stop").addEventListener("click", () => store.update({ review: null }));
  store.subscribe(["review"], updateReviewBar);
}

/** @param {Application} application */
export function bindReview(application) {
  const { store, labelling } = application;
  bindReviewBar(application);
  getButton("check").addEventListener("click", () => {
    store.update({ review: null, search: null });
    runAnalysis(store, async () => {
      const regions = await requestJson("find_suspect_regions", { tab: TAB_ID });
      labelling.stopQuestions();
      await showRegion(store, regions, 0);
    });
  });
  getButton("count-objects").addEventListener("click", () => {
    const activeClass = getActiveClass(store.state);
    if (!activeClass) return;
    runAnalysis(store, async () => {
      const count = await requestJson("split_class", { class_id: activeClass.id });
      const message = `Objects of ${activeClass.name}: ${formatCount(count)}.`;
      store.update({ colorMode: "objects", search: null, message });
    });
  });
  store.subscribe(["status", "isAnalyzing"], ({ status, isAnalyzing }) => {
    const isDisabled = isAnalyzing || !status?.has_features || !status.classes.length;
    for (const id of ["find-similar", "check", "count-objects"]) getButton(id).disabled = isDisabled;
    getElement("mode-objects", HTMLOptionElement).disabled = !status?.has_objects;
  });
}
