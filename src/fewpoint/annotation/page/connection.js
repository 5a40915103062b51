// Keeps the state in step with the server: polls its status, and sends actions one at a time.

import { ConnectionError, TAB_ID, requestJson } from "./api.js";

/** @import { SessionStatus } from "./protocol.js" */
/** @import { Store } from "./state.js" */

const RETRY_DELAY_MS = 2000;

export class Connection {
  #store;
  #queue = Promise.resolve();
  #unconfirmedEditCount = 0;

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    addEventListener("beforeunload", (event) => {
      if (this.#unconfirmedEditCount) event.preventDefault();
    });
    addEventListener("pagehide", () => navigator.sendBeacon("api/close_tab", JSON.stringify({ tab: TAB_ID })));
  }

  async pollStatus() {
    for (;;) {
      try {
        this.#applyStatus(
          await requestJson("wait_for_status", { tab: TAB_ID, version: this.#store.state.status?.version ?? -1 }),
        );
        this.#store.update({ isConnected: true });
      } catch {
        this.#store.update({ isConnected: false });
        await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
      }
    }
  }

  /**
   * Run `action` after those queued before it. Resolves to whether it succeeded; a failure is shown to the user.
   * @param {() => Promise<unknown>} action
   */
  runAction(action) {
    const store = this.#store;
    store.update({ pendingActionCount: store.state.pendingActionCount + 1, message: null });
    const outcome = this.#queue.then(action).then(
      () => true,
      (error) => {
        store.update({ error: error.message });
        return false;
      },
    );
    this.#queue = outcome.then(() => store.update({ pendingActionCount: store.state.pendingActionCount - 1 }));
    return outcome;
  }

  /**
   * Send an edit, with the revision that the user saw when making it.
   * @param {string} route
   * @param {object} parameters
   * @param {(status: SessionStatus) => void} [onSaved]
   */
  sendEdit(route, parameters, onSaved) {
    const author = { tab: TAB_ID, revision: this.#store.state.status?.revision ?? 0 };
    this.#unconfirmedEditCount++;
    return this.runAction(async () => {
      const { status, message } = await requestJson(route, { ...parameters, author })
        .catch((error) => {
          const explanation =
            error instanceof ConnectionError
              ? "The server did not confirm the last edit, so it may not be saved. All earlier edits are."
              : `Not saved: ${error.message}`;
          throw new Error(explanation);
        })
        .finally(() => this.#unconfirmedEditCount--);
      this.#applyStatus(status);
      if (message) this.#store.update({ message });
      onSaved?.(status);
    });
  }

  /** @param {SessionStatus} status */
  #applyStatus(status) {
    const { status: previous, activeClassId, hiddenClassIds } = this.#store.state;
    if (previous && status.version <= previous.version) return;
    const classIds = status.classes.map(({ id }) => id);
    const removedIds = (previous?.classes ?? []).map(({ id }) => id).filter((id) => !classIds.includes(id));
    this.#store.update({
      status,
      activeClassId: classIds.find((id) => id === activeClassId) ?? classIds[0] ?? null,
      // A later class can reuse the id of a removed one, and must not start hidden.
      ...(removedIds.length && {
        hiddenClassIds: new Set([...hiddenClassIds].filter((id) => !removedIds.includes(id))),
      }),
    });
    const { notice } = status;
    if (notice && notice.number !== previous?.notice?.number) {
      this.#store.update(notice.is_error ? { error: notice.text } : { message: notice.text });
    }
  }
}
