// Keyboard shortcuts. A button's own shortcut is in its `data-key` attribute.

import { CLASS_KEYS } from "./class_list.js";
import { getButton } from "./dom.js";
import { getClasses, getScanColorMode } from "./state.js";

/** @import { Application } from "./main.js" */

const TEXT_INPUT_SELECTOR = "input:is([type=text], [type=number]):not([readonly])";

/**
 * Cancel the innermost action in progress, and only that.
 * @param {Application} application
 */
function cancelAction({ store, labelling, navigation }) {
  const { gesture, question, review, search, tool, section } = store.state;
  if (gesture) store.update({ gesture: null });
  else if (question) labelling.stopQuestions();
  else if (review) store.update({ review: null });
  else if (search) store.update({ search: null });
  else if (tool === "section") labelling.selectTool("click");
  else if (section) navigation.closeSection();
  else store.update({ error: null });
}

/**
 * @param {Application} application
 * @param {KeyboardEvent} event
 */
function handleKey(application, event) {
  const { store, labelling } = application;
  const { state } = store;
  const key = event.key.toLowerCase();
  const hasModifier = event.ctrlKey || event.metaKey;
  if (key === "z" || key === "y") {
    event.preventDefault();
    labelling.stepHistory(key === "y" || event.shiftKey ? "redo" : "undo");
  } else if (key === "escape") {
    cancelAction(application);
  } else if (hasModifier || state.gesture) {
    return; // a drag keeps the class, the tool and the view with which it began
  } else if (state.review && (key === "n" || key === "enter")) {
    event.preventDefault(); // Enter would also press the focused button
    if (!event.repeat) getButton(key === "n" ? "review-skip" : "review-apply").click();
  } else if (state.search && key === "enter") {
    event.preventDefault();
    labelling.acceptMatches();
  } else if (key === "v") {
    store.update({ colorMode: state.colorMode === "result" ? getScanColorMode(state) : "result" });
  } else if (CLASS_KEYS.includes(key)) {
    const labelClass = getClasses(state)[CLASS_KEYS.indexOf(key)];
    if (!labelClass || event.repeat) return;
    if (state.question) labelling.answerQuestion(labelClass.id);
    else labelling.activateClass(labelClass.id);
  } else {
    [...document.querySelectorAll("button")].find((button) => button.dataset.key === key)?.click();
  }
}

/** @param {Application} application */
export function bindKeyboard(application) {
  addEventListener(
    "keydown",
    (event) => {
      if (event.altKey || document.querySelector("dialog[open]")) return;
      if (event.target instanceof HTMLElement && event.target.matches(TEXT_INPUT_SELECTOR)) {
        if (event.key === "Escape" && event.target.closest("form")) event.target.blur();
      } else {
        handleKey(application, event);
      }
    },
    { capture: true }, // before an input's own handler makes it read-only again
  );
}
