// Explains the colors of the current mode.

import * as colors from "./colors.js";
import { createElement, getElement } from "./dom.js";
import { getHeightRange } from "./renderer.js";
import { getClasses, getScanColorMode } from "./state.js";

/** @import { ScanSummary } from "./protocol.js" */
/** @import { State, Store } from "./state.js" */

const MAX_CLASS_ENTRY_COUNT = 10; // the class list has the rest

/**
 * @param {string} color
 * @param {string} text
 */
function createEntry(color, text) {
  const swatch = createElement("i");
  swatch.style.background = color;
  return createElement("p", swatch, text);
}

/**
 * @param {string[]} stops
 * @param {string[]} endTexts
 */
function createRamp(stops, [lowText, highText]) {
  const ramp = createElement("i");
  ramp.className = "ramp";
  ramp.style.background = `linear-gradient(to right, ${stops.join()})`;
  return createElement("p", lowText, ramp, highText);
}

/** @param {State} state */
function hasClassColors(state) {
  return state.status?.has_initial_prediction || getClasses(state).some((entry) => entry.example_count);
}

/**
 * Return the title and the entries.
 * @param {State} state
 * @param {ScanSummary} scan
 * @returns {[string, ...HTMLElement[]]}
 */
function describeMode(state, scan) {
  const classes = getClasses(state).filter(({ id }) => !state.hiddenClassIds.has(id));
  const classEntries = classes.slice(0, MAX_CLASS_ENTRY_COUNT).map(({ colour, name }) => createEntry(colour, name));
  if (classes.length > MAX_CLASS_ENTRY_COUNT) {
    classEntries.push(createElement("p", `and ${classes.length - MAX_CLASS_ENTRY_COUNT} more`));
  }
  if (state.search) {
    return ["Find similar", createEntry(colors.MATCH_COLOR, "match"), createEntry(colors.NEUTRAL_COLOR, "unchanged")];
  }
  switch (state.colorMode) {
    case "result":
      if (!hasClassColors(state)) return describeMode({ ...state, colorMode: getScanColorMode(state) }, scan);
      return ["Result, as exported", ...classEntries];
    case "labels":
      return ["Given labels", ...classEntries, createEntry(colors.NEUTRAL_COLOR, "no label")];
    case "changes":
      return [
        "Changes to the file",
        ...classEntries,
        createEntry(colors.ERASED_COLOR, "label removed"),
        createEntry(colors.NEUTRAL_COLOR, "unchanged"),
      ];
    case "confidence":
      return [
        "Confidence",
        createRamp(colors.CONFIDENCE_RAMP, ["low", "high"]),
        createEntry(colors.GIVEN_COLOR, "given or locked"),
      ];
    case "objects":
      return ["Objects", createElement("p", "A colour for each."), createEntry(colors.NEUTRAL_COLOR, "no object")];
    case "colour":
      return ["Scan colour", createElement("p", "Tinted where you have painted.")];
    case "intensity":
      return [
        "Intensity",
        createRamp(
          colors.INTENSITY_RAMP,
          (scan.intensity_range ?? []).map((value) => `${+value.toPrecision(4)}`),
        ),
      ];
    case "height": {
      const heights = getHeightRange(state, scan).map((height) => (height + scan.origin_height).toFixed(1));
      return ["Height", createRamp(colors.VALUE_RAMP, heights)];
    }
  }
}

/** @param {Store} store */
export function bindLegend(store) {
  store.subscribe(["status", "colorMode", "search", "hiddenClassIds", "minHeight", "maxHeight"], (state) => {
    const legend = getElement("legend", HTMLElement);
    const scan = state.status?.scan;
    legend.hidden = !scan;
    if (!scan) return;
    const [title, ...entries] = describeMode(state, scan);
    legend.replaceChildren(createElement("strong", title), ...entries);
  });
}
