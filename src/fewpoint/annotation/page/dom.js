// Typed access to the document. Users' text goes only into `textContent` and `value`, never into markup.

/**
 * @template {Element} ElementType
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => ElementType} elementType
 */
export function findElement(parent, selector, elementType) {
  const element = parent.querySelector(selector);
  if (!(element instanceof elementType)) throw new Error(`expected a ${elementType.name} at ${selector}`);
  return element;
}

/**
 * @template {Element} ElementType
 * @param {string} id
 * @param {new () => ElementType} elementType
 */
export function getElement(id, elementType) {
  return findElement(document, `#${id}`, elementType);
}

/** @param {string} id */
export function getButton(id) {
  return getElement(id, HTMLButtonElement);
}

/** @param {string} id */
export function getInput(id) {
  return getElement(id, HTMLInputElement);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {...(string | Node)} children
 */
export function createElement(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

/** @param {number} count */
export function formatCount(count) {
  return count.toLocaleString("en");
}
