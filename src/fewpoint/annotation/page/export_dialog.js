// Shows what an export would change, and starts it once the user agrees.

import { requestJson } from "./api.js";
import { computeClipPlanes } from "./clipping.js";
import { createElement, formatCount, getButton, getElement } from "./dom.js";

/** @import { Application } from "./main.js" */
/** @import { ExportPlan } from "./protocol.js" */

/**
 * @param {string} text
 * @param {number} count
 */
function createCountRow(text, count) {
  return createElement("tr", createElement("td", text), createElement("td", formatCount(count)));
}

/** @param {ExportPlan} plan */
function showPlan(plan) {
  getElement("export-output", HTMLElement).textContent = plan.output;
  getElement("export-fresh", HTMLElement).hidden = !plan.ignores_file_labels;
  getElement("export-counts", HTMLElement).replaceChildren(
    createCountRow("Keep the label that they have in the file", plan.unchanged_count),
    createCountRow("Change by your edits", plan.edited_count),
    createCountRow("Change to a predicted class", plan.predicted_count),
    createCountRow("Are written without a label", plan.unlabelled_count),
  );
  getElement("export-transitions", HTMLElement).replaceChildren(
    ...plan.transitions.map(({ source, target, count }) => createCountRow(`${source} → ${target}`, count)),
  );
  getElement("export-protected", HTMLElement).replaceChildren(
    ...plan.protected_files.map(({ path, backup_path: backupPath }) =>
      createElement(
        "p",
        `${path} may have been written by another program. Exporting first renames it to ${backupPath}.`,
      ),
    ),
  );
  getButton("export-confirm").textContent = plan.protected_files.length ? "Rename and export" : "Export";
}

/** @param {Application} application */
export function bindExportDialog({ store, connection, labelling }) {
  const dialog = getElement("export-dialog", HTMLDialogElement);
  /** @param {ExportPlan} plan */
  const openDialog = (plan) => {
    showPlan(plan);
    const isAllShown = !computeClipPlanes(store.state).length && !store.state.hiddenClassIds.size;
    getElement("export-hidden", HTMLElement).hidden = isAllShown;
    getButton("export-confirm").onclick = () => {
      dialog.close();
      connection.sendEdit("start_export", {
        planned_revision: plan.revision,
        backup_paths: plan.protected_files.map(({ path }) => path),
      });
    };
    dialog.showModal();
  };

  getButton("export").addEventListener("click", () => {
    labelling.stopQuestions();
    connection.runAction(async () => openDialog(await requestJson("plan_export", {})));
  });
  getButton("export-cancel").addEventListener("click", () => dialog.close());
  getButton("export-show-changes").addEventListener("click", () => {
    dialog.close();
    store.update({ colorMode: "changes" });
  });
  store.subscribe(["status"], ({ status }) => {
    getButton("export").disabled = !status?.has_features || status.is_exporting;
  });
}
