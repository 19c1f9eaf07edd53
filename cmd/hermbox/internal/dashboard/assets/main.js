/** @import { Loaded } from "./live.js" */
/** @import { Backend, Status } from "./types.js" */
import { showAccess } from "./access.js";
import { act, forgetOutage, progress } from "./actions.js";
import { call, explain, takeToken } from "./api.js";
import { showBackends } from "./backends.js";
import { showDeliveries } from "./deliveries.js";
import { byId, draw, el } from "./dom.js";
import { guarding } from "./guard.js";
import { showJobs } from "./jobs.js";
import { load, outage, redraw, reloadAll, versions, watch } from "./live.js";
import { showPlugins } from "./plugins.js";
import { showQuestions, watchQuestions } from "./questions.js";
import { showSessions } from "./sessions.js";

function showPolicy() {
  /** @type {Loaded<Status>} */
  const { value: status, problem } = load("status");
  /** @type {Loaded<Backend[]>} */
  const { value: backends, problem: backendsProblem } = load("backends");

  const warnings = [problem, backendsProblem, status?.problem && explain(status.problem), ...(status?.warnings ?? [])];
  draw("warnings", ...[...new Set(warnings)].map((warning) => warning && el("p", warning)));
  const confinement = status?.confinement_text && ` (${status.confinement_text})`;
  draw("summary", status && `Commands run on ${status.backend}${confinement}`);

  // Settings that cannot be read are not shown as they last were.
  byId("policy").hidden = !status || !backends;
  if (status && backends) {
    showAccess(status);
    showBackends(backends, status);
    showPlugins(backends);
  }
}

function showPage() {
  forgetOutage();
  draw("problem", outage);
  draw("refresh-progress", progress("refresh"));
  if (!versions.cursor) {
    return; // the server has never answered
  }
  byId("main").hidden = false;
  showPolicy();
  showQuestions();
  showSessions();
  showJobs();
  showDeliveries();
}

byId("refresh").addEventListener("click", () => act("refresh", () => call("POST", "reload").finally(reloadAll)));
byId("filter").addEventListener("input", redraw);
// Output that held still for the person catches up.
addEventListener("scrollend", redraw, { capture: true });
document.addEventListener("selectionchange", () => getSelection()?.isCollapsed && redraw());
addEventListener("hashchange", takeToken); // a new link, pasted over the old one

takeToken();
void watch(() => guarding(showPage));
void watchQuestions();
