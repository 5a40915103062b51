// The bar that asks for the class of a suggested point.

import { CLASS_KEYS } from "./class_list.js";
import { createElement, getButton, getElement } from "./dom.js";
import { getClasses } from "./state.js";

/** @import { Application } from "./main.js" */

/** @param {Application} application */
export function bindQuestionBar({ store, labelling }) {
  getButton("skip").addEventListener("click", () => labelling.askNextQuestion());
  getButton("stop").addEventListener("click", () => labelling.stopQuestions());
  store.subscribe(["question"], ({ question }) => {
    getElement("question", HTMLElement).hidden = !question;
    getElement("answers", HTMLFieldSetElement).disabled = !question?.suggestion;
  });

  let listedClasses = "";
  store.subscribe(["status"], (state) => {
    const classes = getClasses(state).map(({ id, name, colour }) => ({ id, name, colour }));
    if (JSON.stringify(classes) === listedClasses) return;
    listedClasses = JSON.stringify(classes);
    const buttons = classes.map(({ id, name, colour }, index) => {
      const button = createElement("button", name, " ", createElement("kbd", CLASS_KEYS[index] ?? ""));
      button.style.borderLeftColor = colour;
      button.addEventListener("click", ({ detail: clickCount }) => {
        if (clickCount <= 1) labelling.answerQuestion(id); // a double click must not answer the next question
      });
      return button;
    });
    getElement("answers", HTMLFieldSetElement).replaceChildren(...buttons);
  });
}
