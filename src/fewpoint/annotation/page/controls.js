// The tool bar, and the view settings of the side panel.

import { getSectionWidth } from "./clipping.js";
import { formatCount, getButton, getElement, getInput } from "./dom.js";
import { COLOR_MODES } from "./shaders.js";

/** @import { Application } from "./main.js" */
/** @import { Store, Tool } from "./state.js" */

/** @type {Tool[]} */
const TOOLS = ["click", "brush", "box", "lasso", "segment", "erase", "section"];

/** @param {Application} application */
function bindTools({ store, labelling, navigation }) {
  for (const tool of TOOLS) {
    const button = getButton(`tool-${tool}`);
    button.addEventListener("click", () => {
      labelling.selectTool(tool);
      if (tool === "section") navigation.prepareSection();
    });
    store.subscribe(["tool"], (state) => (button.ariaPressed = `${state.tool === tool}`));
  }
  getButton("next").addEventListener("click", () => labelling.askNextQuestion());
  getButton("undo").addEventListener("click", () => labelling.stepHistory("undo"));
  getButton("redo").addEventListener("click", () => labelling.stepHistory("redo"));
  store.subscribe(["status"], ({ status }) => {
    const descriptions = { undo: status?.undo_description, redo: status?.redo_description };
    for (const [id, description] of Object.entries(descriptions)) {
      Object.assign(getButton(id), { disabled: !description, title: description ?? "" });
    }
    getButton("next").disabled = !status?.has_features || !status.classes.length;
  });
}

/**
 * @param {Store} store
 * @param {string} id
 * @param {"brushRadius" | "pointScale" | "sectionWidth"} key
 */
function bindSlider(store, id, key) {
  const slider = getInput(id);
  slider.addEventListener("input", () => store.update({ [key]: slider.valueAsNumber }));
  store.subscribe([key], (state) => (slider.valueAsNumber = state[key]));
}

/** @param {Application} application */
function bindViewSettings({ store, connection, navigation }) {
  bindSlider(store, "brush-radius", "brushRadius");
  bindSlider(store, "point-scale", "pointScale");
  getButton("show-whole").addEventListener("click", () => navigation.showWholeScan());
  getButton("show-from-above").addEventListener("click", () => navigation.showFromAbove());

  const includeOccluded = getInput("include-occluded");
  includeOccluded.addEventListener("change", () => store.update({ includeOccluded: includeOccluded.checked }));
  const fill = getInput("fill");
  fill.addEventListener("change", async () => {
    await connection.sendEdit("set_fill", { enabled: fill.checked });
    fill.checked = store.state.status?.is_fill_enabled ?? true;
  });
  const pointBudget = getElement("point-budget", HTMLSelectElement);
  pointBudget.addEventListener("change", () => {
    store.update({ pointBudget: +pointBudget.value });
    pointBudget.blur();
  });
  const colorMode = getElement("color-mode", HTMLSelectElement);
  colorMode.addEventListener("change", () => {
    store.update({ colorMode: COLOR_MODES.find((mode) => mode === colorMode.value) });
    colorMode.blur(); // a focused list would take the letter keys
  });
  store.subscribe(["colorMode"], (state) => (colorMode.value = state.colorMode));

  store.subscribe(["status"], ({ status }) => {
    if (!status) return;
    fill.checked = status.is_fill_enabled;
    document.title = `${status.title} – fewpoint`;
    getElement("title", HTMLElement).textContent = status.title;
    getElement("point-count", HTMLElement).textContent = `${formatCount(status.scan?.point_count ?? 0)} points`;
    getElement("mode-colour", HTMLOptionElement).disabled = !status.scan?.has_colour;
    getElement("mode-intensity", HTMLOptionElement).disabled = !status.scan?.intensity_range;
  });
}

/** @param {Application} application */
function bindSectionBar({ store, navigation }) {
  bindSlider(store, "section-width", "sectionWidth");
  getButton("section-back").addEventListener("click", () => navigation.stepSection(-1));
  getButton("section-forward").addEventListener("click", () => navigation.stepSection(1));
  getButton("section-close").addEventListener("click", () => navigation.closeSection());
  store.subscribe(["section", "sectionWidth"], (state) => {
    getElement("section-bar", HTMLElement).hidden = !state.section;
    getElement("section-width-value", HTMLOutputElement).value = getSectionWidth(state).toPrecision(3);
  });
}

/** @param {Application} application */
export function bindControls(application) {
  bindTools(application);
  bindViewSettings(application);
  bindSectionBar(application);
}
