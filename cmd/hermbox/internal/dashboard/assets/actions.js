// Buttons that change something. Each shows its own failure beside it.

/** @import { Child } from "./dom.js" */
import { Disconnected, messageOf } from "./api.js";
import { byId, draw, el } from "./dom.js";
import { holdAll } from "./guard.js";
import { outage, redraw } from "./live.js";

/** @type {Set<string>} */
const underWay = new Set();

/** @type {{id: string, error: unknown} | undefined} The latest action, if it failed. */
let failed;
let failedInOutage = false;

/** Counts the actions that have ended, for what must be loaded again after one. */
export let actionsDone = 0;

/**
 * @param {string} id
 * @param {() => Promise<unknown>} work
 */
export async function act(id, work) {
  if (underWay.has(id)) {
    return;
  }
  underWay.add(id);
  failed = undefined;
  redraw();
  try {
    await work();
  } catch (error) {
    failed = { id, error };
  }
  underWay.delete(id);
  actionsDone++;
  redraw();
}

/** Forgets that an action could not reach the server, once the server is back. */
export function forgetOutage() {
  if (failedInOutage && !outage) {
    failed = undefined;
  }
  failedInOutage = Boolean(outage) && failed?.error instanceof Disconnected;
}

/**
 * Says that an action is under way, or why it failed.
 * @param {string} id
 */
export function progress(id) {
  if (underWay.has(id)) {
    return el("span.working", { role: "status" }, "Working…");
  }
  return failed?.id === id && el("p.failure", { role: "alert" }, messageOf(failed.error));
}

/**
 * Asks before an action. Unlike confirm(), it shows text as the page does, and lets questions arrive meanwhile.
 * @param {string} verb
 * @param {string} subject
 * @param {Child[]} explanation
 * @param {() => void} proceed
 */
export function askFirst(verb, subject, explanation, proceed) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
  draw("confirm-heading", `${verb} ${subject}?`);
  draw("confirm-text", ...explanation);
  draw("confirm-yes", verb);
  byId("confirm-no").onclick = () => dialog.close();
  byId("confirm-yes").onclick = () => {
    dialog.close();
    proceed();
  };
  dialog.onclose = holdAll; // a question may lie under the pointer
  dialog.showModal();
  holdAll();
}

/**
 * A button that asks first, so that it does no harm if its row has just moved.
 * @param {object} action
 * @param {string} action.id
 * @param {string} action.verb
 * @param {string} action.subject
 * @param {() => Child[]} action.explain
 * @param {() => Promise<unknown>} action.work
 */
export function actionButton({ id, verb, subject, explain, work }) {
  const onclick = () => askFirst(verb, subject, explain(), () => act(id, work));
  return [el("button", { id, type: "button", "aria-label": `${verb} ${subject}`, onclick }, verb), progress(id)];
}
