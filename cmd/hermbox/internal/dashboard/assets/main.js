/** @import { Backend, Entry, Job, Plugin, Session, Status } from "./api.js" */
import { call, explain, messageOf, takeToken } from "./api.js";
import { forgetHealth, showBackends } from "./backends.js";
import { badge, byId, code, draw, el, say, table, time } from "./dom.js";
import { showPlugins } from "./plugins.js";

const pollMilliseconds = 3000;
const recent = 12;

/** @type {Map<string, string>} What is wrong, by the work that found it. */
const problems = new Map();

/**
 * @param {string} name
 * @param {() => Promise<unknown>} work
 */
async function attempt(name, work) {
  try {
    await work();
    problems.delete(name);
  } catch (error) {
    problems.set(name, messageOf(error));
  }
  say(byId("problem"), [...new Set(problems.values())].join(" · "));
}

/** @param {() => Promise<unknown>} work */
async function act(work) {
  await attempt("action", work);
  await refresh();
}

/**
 * @param {string} verb
 * @param {string} subject
 * @param {string} consequence
 * @param {() => Promise<unknown>} work
 */
function action(verb, subject, consequence, work) {
  const button = Object.assign(el("button", verb), { type: "button", id: `${verb}:${subject}`, ariaLabel: `${verb} ${subject}` });
  button.addEventListener("click", () => confirm(`${verb} ${subject}? ${consequence}`) && act(work));
  return button;
}

/**
 * @param {string} status
 * @param {number | null} [exitCode]
 */
function outcome(status, exitCode) {
  if (status === "ok" && exitCode === undefined) {
    return badge("started", "quiet");
  }
  if (status === "ok" || status === "exited") {
    return badge(`exit ${exitCode}`, exitCode === 0 ? "good" : "warn");
  }
  return badge(status.replace("_", " "), status === "running" || status === "delivered" ? "good" : "bad");
}

async function loadPolicy() {
  const [status, backends, plugins] = /** @type {[Status, Backend[], Plugin[]]} */ (
    await Promise.all(["status", "backends", "plugins"].map((path) => call("GET", path)))
  );
  const confinement = status.confinement_text && ` (${status.confinement_text})`;
  say(byId("summary"), `Commands run on ${status.backend}${confinement}. Approval: ${status.approval}.`);
  showBackends(backends, status);
  showPlugins(plugins, backends);
  document.querySelector("main")?.removeAttribute("hidden");
  if (status.problem) {
    throw new Error(explain(status.problem));
  }
}

async function loadSessions() {
  /** @type {Session[]} */
  const sessions = await call("GET", "sessions");
  /** @param {Session} s */
  const row = (s) => [
    code(s.id),
    s.backend,
    code(s.cwd),
    time(s.last_used),
    action("Close", s.id, "A sandbox that it was the last to use is stopped.", () => call("DELETE", `sessions?${new URLSearchParams({ session: s.id, sandbox: s.sandbox })}`)),
  ];
  draw("sessions", sessions, () => [table(["Session", "Backend", "Directory", "Last used", "Action"], sessions.map(row), "No sessions.")]);
}

async function loadJobs() {
  /** @type {Job[]} */
  const jobs = await call("GET", "jobs");
  const shown = jobs.reverse().filter((job, i) => i < recent || job.state === "running");
  /** @param {Job} j */
  const row = (j) => [
    time(j.started),
    j.backend,
    code(j.command),
    outcome(j.state, j.exit_code),
    j.state === "running" ? action("Kill", j.id, "All that it started ends too.", () => call("POST", `jobs/${encodeURIComponent(j.id)}/kill`)) : "",
  ];
  draw("jobs", shown, () => [table(["Started", "Backend", "Command", "State", "Action"], shown.map(row), "No jobs.")]);
}

async function loadLog() {
  /** @type {Entry[]} */
  const log = await call("GET", "log?limit=500");
  for (const [id, kind, heading] of [
    ["commands", "command", "Command"],
    ["deliveries", "delivery", "File"],
  ]) {
    const entries = log.filter((entry) => entry.kind === kind).slice(-recent).reverse();
    /** @param {Entry} e */
    const row = (e) => [
      time(e.time),
      e.backend ?? "",
      el("div", code(e.command ?? e.path ?? ""), el("small", e.reason ?? "")),
      outcome(e.status ?? "", e.exit_code),
    ];
    draw(id, entries, () => [table(["Time", "Backend", heading, "Outcome"], entries.map(row), `No recent ${id}.`)]);
  }
}

/** @type {Map<string, Promise<void>>} */
const loading = new Map();

/** Each part loads in its own turn, so that an old answer never replaces a newer one. */
function refresh() {
  return Promise.all(
    [loadPolicy, loadSessions, loadJobs, loadLog].map((load) => {
      const next = (loading.get(load.name) ?? Promise.resolve()).then(() => attempt(load.name, load));
      loading.set(load.name, next);
      return next;
    }),
  );
}

async function poll() {
  if (!document.hidden) {
    await refresh();
  }
  setTimeout(poll, pollMilliseconds);
}

function start() {
  takeToken();
  forgetHealth();
}

byId("picker").addEventListener("submit", (event) => {
  event.preventDefault();
  const name = new FormData(/** @type {HTMLFormElement} */ (event.target)).get("backend");
  void act(() => call("PUT", "backend", { name }));
});
byId("refresh").addEventListener("click", () => act(() => call("POST", "reload").then(forgetHealth)));
addEventListener("hashchange", start); // a new link, pasted over the old one
start();
void poll();
