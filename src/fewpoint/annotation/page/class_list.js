// The list of classes, and the form that adds one.

import { findElement, formatCount, getElement, getInput } from "./dom.js";
import { NO_CLASS } from "./protocol.js";
import { getClasses } from "./state.js";

/** @import { Application } from "./main.js" */
/** @import { State, Store } from "./state.js" */

export const CLASS_KEYS = [..."1234567890"];

/** @param {HTMLElement} row */
function getRowControls(row) {
  return {
    activate: findElement(row, ".activate", HTMLButtonElement),
    colour: findElement(row, ".colour", HTMLInputElement),
    name: findElement(row, ".name", HTMLInputElement),
    count: findElement(row, ".count", HTMLElement),
    code: findElement(row, ".code", HTMLInputElement),
    visible: findElement(row, ".visible", HTMLInputElement),
    lock: findElement(row, ".lock", HTMLButtonElement),
    remove: findElement(row, ".remove", HTMLButtonElement),
  };
}

/**
 * @param {Store} store
 * @param {number} classId
 * @param {boolean} isVisible
 */
function setClassVisible(store, classId, isVisible) {
  const otherIds = [...store.state.hiddenClassIds].filter((id) => id !== classId);
  store.update({ hiddenClassIds: new Set(isVisible ? otherIds : [...otherIds, classId]), message: null });
}

/**
 * @param {Application} application
 * @param {number} classId
 */
function createRow({ store, connection, labelling }, classId) {
  const template = getElement("class-row", HTMLTemplateElement);
  const row = findElement(document.importNode(template.content, true), "li", HTMLLIElement);
  const controls = getRowControls(row);
  /** @param {object} changes */
  const updateClass = async (changes) => {
    await connection.sendEdit("update_class", { class_id: classId, ...changes });
    updateRow(row, classId, store.state); // restores a value that the server refused
  };

  for (const control of [controls.activate, controls.name]) {
    control.addEventListener("click", () => labelling.activateClass(classId));
  }
  controls.name.addEventListener("dblclick", () => {
    controls.name.readOnly = false;
    controls.name.select();
  });
  controls.name.addEventListener("blur", () => (controls.name.readOnly = true));
  for (const input of [controls.name, controls.code]) {
    input.addEventListener("keydown", ({ key }) => {
      if (key === "Escape") input.value = input.defaultValue;
      if (key === "Escape" || key === "Enter") input.blur();
    });
  }
  controls.name.addEventListener("change", () => updateClass({ name: controls.name.value }));
  controls.code.addEventListener("change", () =>
    updateClass({ code: controls.code.value ? +controls.code.value : null }),
  );
  controls.colour.addEventListener("change", () => updateClass({ colour: controls.colour.value }));
  controls.visible.addEventListener("change", () => setClassVisible(store, classId, controls.visible.checked));
  controls.lock.addEventListener("click", () => {
    connection.sendEdit("set_class_lock", { class_id: classId, is_locked: controls.lock.ariaPressed !== "true" });
  });
  controls.remove.addEventListener("click", ({ detail: clickCount }) => {
    // The second click of a double click lands on the next row, which has moved up by then.
    if (clickCount <= 1) connection.sendEdit("remove_class", { class_id: classId });
  });
  return row;
}

/**
 * @param {HTMLElement} row
 * @param {number} classId
 * @param {State} state
 */
function updateRow(row, classId, state) {
  const index = getClasses(state).findIndex(({ id }) => id === classId);
  if (index < 0) return;
  const { name, code, colour, is_locked: isLocked, example_count: exampleCount } = getClasses(state)[index];
  const controls = getRowControls(row);
  row.classList.toggle("active", classId === state.activeClassId);
  controls.activate.textContent = CLASS_KEYS[index] ?? "·";
  controls.count.textContent = exampleCount ? exampleCount.toLocaleString("en", { notation: "compact" }) : "";
  controls.count.title = `${formatCount(exampleCount)} labelled points`;
  controls.visible.checked = !state.hiddenClassIds.has(classId);
  controls.lock.ariaPressed = `${isLocked}`;
  for (const [input, value] of new Map([
    [controls.name, name],
    [controls.code, `${code}`],
    [controls.colour, colour],
  ])) {
    const isBeingEdited = input === document.activeElement && !input.readOnly && input.defaultValue === value;
    if (!isBeingEdited) Object.assign(input, { value, defaultValue: value });
  }
}

/** @param {Application} application */
export function bindClassList(application) {
  const { store, connection, labelling } = application;
  const list = getElement("classes", HTMLOListElement);
  // Rows are updated in place, so that a status from the server does not interrupt typing.
  /** @type {Map<number, HTMLElement>} */
  let rows = new Map();
  store.subscribe(["status", "activeClassId", "hiddenClassIds"], (state) => {
    const classIds = getClasses(state).map(({ id }) => id);
    if (`${classIds}` !== `${[...rows.keys()]}`) {
      rows = new Map(classIds.map((id) => [id, rows.get(id) ?? createRow(application, id)]));
      list.replaceChildren(...rows.values());
    }
    for (const [classId, row] of rows) updateRow(row, classId, state);
    getInput("show-unlabelled").checked = !state.hiddenClassIds.has(NO_CLASS);
  });
  store.subscribe(["activeClassId"], () => list.querySelector(".active")?.scrollIntoView({ block: "nearest" }));

  getInput("show-unlabelled").addEventListener("change", () => {
    setClassVisible(store, NO_CLASS, getInput("show-unlabelled").checked);
  });
  const form = getElement("add-class", HTMLFormElement);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const code = getInput("new-code").value;
    const parameters = { name: getInput("new-name").value, code: code ? +code : null };
    form.reset();
    connection.sendEdit("add_class", parameters, ({ classes }) =>
      labelling.activateClass(classes[classes.length - 1].id),
    );
  });
}
