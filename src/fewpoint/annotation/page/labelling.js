// The user's labelling actions.

import { requestJson } from "./api.js";
import { computeProjection } from "./camera.js";
import { computeClipPlanes, revealPosition } from "./clipping.js";
import { NO_CLASS } from "./protocol.js";
import { getActiveClass, getScanColorMode } from "./state.js";

/** @import { Connection } from "./connection.js" */
/** @import { Pixel, Suggestion } from "./protocol.js" */
/** @import { PickedPoint } from "./scene.js" */
/** @import { Store, Tool } from "./state.js" */

const QUESTION_PIXELS_PER_SPACING = 6;

export class Labelling {
  #store;
  #connection;

  /**
   * @param {Store} store
   * @param {Connection} connection
   */
  constructor(store, connection) {
    this.#store = store;
    this.#connection = connection;
  }

  /** @param {number} classId */
  activateClass(classId) {
    const { tool } = this.#store.state;
    this.#store.update({ activeClassId: classId, tool: tool === "erase" ? "click" : tool, message: null });
  }

  /** @param {Tool} tool */
  selectTool(tool) {
    this.stopQuestions();
    this.#store.update({ tool, gesture: null, message: null });
  }

  /**
   * @param {PickedPoint} point
   * @param {"label_point" | "label_segment"} route
   */
  labelPickedPoint({ node, offset }, route) {
    const classId = this.getTargetClassId();
    if (classId === null) return;
    const view = route === "label_segment" ? { view: this.#describeView() } : {};
    this.#connection.sendEdit(route, { node, offset, class_id: classId, ...view });
  }

  /**
   * Label or erase the points under a stroke of `radius`, or inside a polygon if `radius` is null.
   * @param {Pixel[]} path
   * @param {number | null} radius
   */
  labelRegion(path, radius) {
    const { tool, includeOccluded, section } = this.#store.state;
    const classId = tool === "erase" ? NO_CLASS : this.getTargetClassId();
    if (classId === null) return;
    this.#connection.sendEdit("label_region", {
      view: this.#describeView(),
      path,
      radius,
      class_id: classId,
      include_occluded: includeOccluded || tool === "erase" || section !== null,
    });
  }

  /** Give the matches of the open search its class, as one edit. */
  acceptMatches() {
    const { search, isStreaming } = this.#store.state;
    if (!search || isStreaming) return; // never label matches that are not drawn yet
    const { search_id, class_id, minSimilarity } = search;
    this.#store.update({ search: null });
    const parameters = { search_id, class_id, min_similarity: minSimilarity, view: this.#describeView() };
    this.#connection.sendEdit("label_matches", parameters);
  }

  /**
   * Undo or redo an edit. During a drag, only cancel the drag.
   * @param {"undo" | "redo"} route
   */
  stepHistory(route) {
    if (this.#store.state.gesture) {
      this.#store.update({ gesture: null });
      return;
    }
    const previousQuestion = this.#store.state.question;
    if (previousQuestion) this.#store.update({ question: { ...previousQuestion, suggestion: null } });
    this.#connection.sendEdit(route, {});
    // Suggestions are deterministic, so undoing an answer asks its question again.
    if (previousQuestion) this.#requestSuggestion();
  }

  /** Start asking, or skip the current question. */
  askNextQuestion() {
    const { state } = this.#store;
    if (state.question && !state.question.suggestion) return;
    const skippedIndex = state.question?.suggestion?.point_index;
    this.#store.update({
      question: { suggestion: null, previousColorMode: state.question?.previousColorMode ?? state.colorMode },
      // The prediction would bias the answer, and hides what the point looks like.
      colorMode: state.question ? state.colorMode : getScanColorMode(state),
      skippedPointIndices: state.skippedPointIndices.concat(skippedIndex ?? []),
      gesture: null,
      review: null,
      search: null,
    });
    this.#requestSuggestion();
  }

  /** @param {number} classId */
  async answerQuestion(classId) {
    const { question } = this.#store.state;
    if (!question?.suggestion) return;
    this.#store.update({ question: { ...question, suggestion: null } });
    const parameters = { point_index: question.suggestion.point_index, class_id: classId };
    const isSaved = await this.#connection.sendEdit("label_suggestion", parameters, () => this.#requestSuggestion());
    if (!isSaved && this.#store.state.question) this.#store.update({ question });
  }

  stopQuestions() {
    const { question } = this.#store.state;
    if (question) this.#store.update({ question: null, colorMode: question.previousColorMode });
  }

  async #requestSuggestion() {
    const store = this.#store;
    const hasSucceeded = await this.#connection.runAction(async () => {
      if (!store.state.question) return;
      const parameters = { skipped: store.state.skippedPointIndices, view: this.#describeView() };
      /** @type {Suggestion | null} */
      const suggestion = await requestJson("suggest_point", parameters);
      if (suggestion) {
        this.#showSuggestion(suggestion);
      } else {
        this.stopQuestions();
        store.update({ message: "No unlabelled point is left to suggest." });
      }
    });
    if (!hasSucceeded) this.stopQuestions();
  }

  /** @param {Suggestion} suggestion */
  #showSuggestion(suggestion) {
    const { state } = this.#store;
    if (!state.question || !state.status?.scan) return; // the user stopped while the request was under way
    const zoom = Math.max(state.camera.zoom, QUESTION_PIXELS_PER_SPACING / state.status.scan.spacing);
    this.#store.update({
      question: { ...state.question, suggestion },
      camera: { ...state.camera, target: suggestion.position, zoom },
      isCameraAutomatic: false,
      ...revealPosition(state, suggestion.position),
    });
  }

  /** Return the id of the active class, or null after telling the user why it cannot be painted with. */
  getTargetClassId() {
    const { state } = this.#store;
    const activeClass = getActiveClass(state);
    if (activeClass && !state.hiddenClassIds.has(activeClass.id)) return activeClass.id;
    const message = activeClass ? `${activeClass.name} is hidden. Show it to label with it.` : "Add a class first.";
    this.#store.update({ message });
    return null;
  }

  #describeView() {
    const { state } = this.#store;
    return {
      matrix: computeProjection(state.camera),
      width: state.camera.width,
      height: state.camera.height,
      clip_planes: computeClipPlanes(state),
      hidden_class_ids: [...state.hiddenClassIds],
    };
  }
}
