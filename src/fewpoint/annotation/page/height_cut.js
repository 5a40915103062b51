// The sliders that cut the view by height, and the bar that says what they hide.

import { getButton, getElement, getInput } from "./dom.js";

/** @import { Store } from "./state.js" */

/**
 * @param {Store} store
 * @param {string} id
 * @param {"minHeight" | "maxHeight"} key
 * @param {0 | 1} uncutFraction  the slider's end at which nothing is cut
 */
function bindHeightSlider(store, id, key, uncutFraction) {
  const slider = getInput(id);
  slider.addEventListener("input", () => {
    const bounds = store.state.status?.scan?.bounds;
    if (!bounds) return;
    const height = bounds[0][2] + slider.valueAsNumber * (bounds[1][2] - bounds[0][2]);
    const isCut = slider.valueAsNumber !== uncutFraction;
    store.update({ [key]: isCut ? height : null, suspendedCut: null, isCameraAutomatic: false });
  });
  store.subscribe([key, "status"], (state) => {
    const scan = state.status?.scan;
    const height = state[key];
    const isCut = scan && height !== null;
    slider.valueAsNumber = isCut
      ? (height - scan.bounds[0][2]) / (scan.bounds[1][2] - scan.bounds[0][2] || 1)
      : uncutFraction;
    getElement(`${id}-value`, HTMLOutputElement).value = isCut ? (height + scan.origin_height).toFixed(2) : "";
  });
}

/** @param {Store} store */
function toggleCut(store) {
  const { minHeight, maxHeight, suspendedCut } = store.state;
  if (minHeight !== null || maxHeight !== null) {
    store.update({ minHeight: null, maxHeight: null, suspendedCut: { minHeight, maxHeight }, isCameraAutomatic: false });
  } else if (suspendedCut) {
    store.update({ ...suspendedCut, suspendedCut: null });
  }
}

/** @param {Store} store */
export function bindHeightCut(store) {
  bindHeightSlider(store, "max-height", "maxHeight", 1);
  bindHeightSlider(store, "min-height", "minHeight", 0);
  getButton("toggle-cut").addEventListener("click", () => toggleCut(store));
  store.subscribe(["minHeight", "maxHeight", "suspendedCut"], ({ minHeight, maxHeight, suspendedCut }) => {
    const cutParts = [maxHeight !== null && "top", minHeight !== null && "bottom"].filter(Boolean).join(" and the ");
    getElement("cut-bar", HTMLElement).hidden = !cutParts && !suspendedCut;
    getElement("cut-text", HTMLElement).textContent = cutParts && `Cut away, but still exported: the ${cutParts}.`;
    getElement("toggle-cut-text", HTMLElement).textContent = cutParts ? "Show all" : "Cut again";
  });
}
