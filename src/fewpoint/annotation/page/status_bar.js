// Hints, progress and errors. Each has its own element, so that none hides another.

import { createElement, getButton, getElement } from "./dom.js";
import { getActiveClass } from "./state.js";

/** @import { State, Store } from "./state.js" */

/** @param {State} state */
function getHint(state) {
  const { status, question, tool } = state;
  if (!state.isConnected)
    return "fewpoint label has stopped. Run the same command again to resume from the saved edits.";
  if (!status?.is_editable) return "Reading the scan. You can look around already.";
  if (question)
    return question.suggestion ? "Press the class's number. V switches to the result." : "Choosing a point…";
  if (state.search) return "Accept labels the matches that are not hidden or cut away, as one edit.";
  if (tool === "section") return "Drag a line to see the cross-section along it.";
  if (tool === "erase") return "Drag over labels to erase them. Hidden, cut and locked points keep theirs.";
  const activeClass = getActiveClass(state);
  if (activeClass && status.classes.length === 1)
    return `Add a class for everything else, or click one ${activeClass.name} and press Find similar.`;
  if (!activeClass) return "Add at least two classes on the left, such as one for everything else.";
  if (activeClass.is_locked) return `${activeClass.name} is locked: no point gains or loses this class.`;
  if (status.has_initial_prediction)
    return `Click where the result should be ${activeClass.name}. Similar points follow.`;
  if (!activeClass.example_count) return `Click a few points of ${activeClass.name}.`;
  const emptyNames = status.classes.filter((entry) => !entry.example_count).map(({ name }) => name);
  if (emptyNames.length) return `Labelling ${activeClass.name}. No points yet: ${emptyNames.join(", ")}.`;
  return `Labelling ${activeClass.name}. Click where the result is wrong, or press N for the most useful point.`;
}

/** @param {State} state */
function isBusy({ status, pendingActionCount, isStreaming, isAnalyzing }) {
  if (isAnalyzing) return true;
  return !status?.has_features || status.is_predicting || status.is_exporting || pendingActionCount > 0 || isStreaming;
}

/** @param {Store} store */
export function bindStatusBar(store) {
  store.subscribe(["status", "isConnected", "message", "question", "search", "tool", "activeClassId"], (state) => {
    const hint = getElement("hint", HTMLElement);
    hint.textContent = (state.isConnected && state.message) || getHint(state);
    hint.classList.toggle("warning", !state.isConnected);
  });
  store.subscribe(["status", "isConnected"], ({ status, isConnected }) => {
    const rows = (isConnected && status ? status.tasks : []).map(({ name, fraction }) => {
      const progress = createElement("progress");
      if (fraction !== null) progress.value = fraction;
      return createElement("label", name, progress);
    });
    getElement("tasks", HTMLElement).replaceChildren(...rows);
  });
  store.subscribe(["status", "pendingActionCount", "isStreaming", "isAnalyzing"], (state) => {
    document.body.ariaBusy = `${isBusy(state)}`;
  });
  store.subscribe(["error"], ({ error }) => {
    getElement("error", HTMLElement).hidden = !error;
    getElement("error-text", HTMLElement).textContent = error;
  });
  getButton("dismiss-error").addEventListener("click", () => store.update({ error: null }));
}
