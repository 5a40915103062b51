// The entry point: creates the store, and binds each part of the page to it.

import { bindClassList } from "./class_list.js";
import { Connection } from "./connection.js";
import { bindControls } from "./controls.js";
import { bindExportDialog } from "./export_dialog.js";
import { bindHeightCut } from "./height_cut.js";
import { bindKeyboard } from "./keyboard.js";
import { Labelling } from "./labelling.js";
import { bindLegend } from "./legend.js";
import { Navigation } from "./navigation.js";
import { bindOverlay } from "./overlay.js";
import { bindPointer } from "./pointer.js";
import { bindQuestionBar } from "./question_bar.js";
import { bindReview } from "./review.js";
import { Scene } from "./scene.js";
import { bindSearch } from "./search.js";
import { Store } from "./state.js";
import { bindStatusBar } from "./status_bar.js";

/**
 * @typedef {object} Application
 * @property {Store} store
 * @property {Connection} connection
 * @property {Scene} scene
 * @property {Labelling} labelling
 * @property {Navigation} navigation
 */

/** @returns {Application} */
function startApplication() {
  const store = new Store();
  bindStatusBar(store);
  addEventListener("error", ({ message }) => store.update({ error: message }));

  const connection = new Connection(store);
  const scene = new Scene(store);
  const labelling = new Labelling(store, connection);
  const navigation = new Navigation(store, scene);
  const application = { store, connection, scene, labelling, navigation };
  bindOverlay(store);
  bindLegend(store);
  bindHeightCut(store);
  bindClassList(application);
  bindControls(application);
  bindQuestionBar(application);
  bindReview(application);
  bindSearch(application);
  bindExportDialog(application);
  bindPointer(application);
  bindKeyboard(application);
  connection.pollStatus();
  return application;
}

// A global, so that the browser's console and the tests can inspect the state.
Object.assign(window, { application: startApplication() });
