// Finds the objects that look like the labelled ones of a class, and lets the user accept them.

import { requestJson } from "./api.js";
import { formatCount, getButton, getElement, getInput } from "./dom.js";
import { runAnalysis } from "./review.js";
import { getClasses } from "./state.js";

/** @import { Application } from "./main.js" */
/** @import { SearchResult } from "./protocol.js" */
/** @import { State } from "./state.js" */

/** @param {Application} application */
function startSearch({ store, connection, labelling }) {
  const classId = labelling.getTargetClassId();
  if (classId === null) return;
  store.update({ search: null, error: null });
  runAnalysis(store, async () => {
    await connection.runAction(async () => {}); // the labels still being sent are examples too
    /** @type {SearchResult} */
    const result = await requestJson("find_similar", { class_id: classId });
    labelling.stopQuestions();
    store.update({ search: { ...result, minSimilarity: result.default_similarity }, review: null });
  });
}

/** @param {State} state */
function updateSearchBar(state) {
  const { search } = state;
  getElement("search", HTMLElement).hidden = !search;
  if (!search) return;
  const name = getClasses(state).find(({ id }) => id === search.class_id)?.name ?? "a removed class";
  const pointCount = search.point_counts.slice(search.minSimilarity).reduce((sum, count) => sum + count, 0);
  getElement("search-text", HTMLElement).textContent = `${formatCount(pointCount)} points look like ${name}`;
  const [min, max] = search.similarity_range;
  Object.assign(getInput("search-similarity"), { min, max, value: search.minSimilarity });
  getButton("search-accept").disabled = !pointCount || state.isStreaming;
}

/** @param {Application} application */
export function bindSearch(application) {
  const { store, labelling } = application;
  const slider = getInput("search-similarity");
  slider.addEventListener("input", () => {
    const { search } = store.state;
    if (search) store.update({ search: { ...search, minSimilarity: slider.valueAsNumber } });
  });
  getButton("find-similar").addEventListener("click", () => startSearch(application));
  getButton("search-accept").addEventListener("click", () => labelling.acceptMatches());
  getButton("search-cancel").addEventListener("click", () => store.update({ search: null }));
  store.subscribe(["search", "status", "isStreaming"], updateSearchBar);
  store.subscribe(["colorMode"], () => store.update({ search: null })); // the matches would hide the chosen colors
}
