// The sessions of every project, each with its activity.

/** @import { Item, Session } from "./types.js" */
import { sessionAccess } from "./access.js";
import { actionButton, actionsDone } from "./actions.js";
import { activity, itemRow } from "./activity.js";
import { call, withQuery } from "./api.js";
import { projectChanges } from "./changes.js";
import { byId, draw, el } from "./dom.js";
import { load, versions } from "./live.js";
import { badge, code, counted, disclosure, empty, isOpen, note, origin, paging, whenLoaded } from "./parts.js";
import { time } from "./time.js";

const rowsAtFirst = 20;
const openAtFirst = 3;

/** @param {Session} session */
const idOf = (session) => `session:${session.sandbox}:${session.id}`;

/** @param {Session} session */
function closeButton(session) {
  const { id, sandbox, workspace, backend } = session;
  return actionButton({
    id: `close:${sandbox}:${id}`,
    verb: "Close",
    subject: `session ${id}`,
    explain: () => [
      el("p", "Only ", origin(id, workspace, backend), " closes."),
      el("p", "If it is the last to use its sandbox, that is stopped, and the jobs there end."),
    ],
    work: () => call("DELETE", withQuery("sessions", { session: id, sandbox, workspace })),
  });
}

/**
 * What a closed row shows: the running commands, or else the last one.
 * @param {Session} session
 * @returns {Item[]}
 */
function glimpse({ running, last }) {
  if (running?.length) {
    return running;
  }
  return last ? [last] : [];
}

/**
 * @param {Session} session
 * @param {boolean} open
 */
function row(session, open) {
  const id = idOf(session);
  const summary = [
    el(
      "div.title",
      el("strong", code(session.id)),
      el("span.origin", session.workspace && code(session.workspace), ` on ${session.backend}`),
      session.running?.length ? badge("running", "busy") : time(session.last_used),
    ),
    !isOpen(id) && el("ol.items", ...glimpse(session).map((item) => itemRow(item, session))),
  ];
  const contents = () => [
    ...activity(id, session),
    el(
      "div.tools",
      session.workspace && projectChanges(`${id}:changes`, session),
      sessionAccess(`${id}:access`, session),
      el("div.buttons", ...(session.new ? [] : [note("Now in ", code(session.cwd)), ...closeButton(session)])),
    ),
  ];
  return disclosure(id, summary, contents, open);
}

/** @type {Map<string, number>} When each row that is shown was last used, as it came into the list. */
let ranks = new Map();

/**
 * Keeps rows in the order in which they came, so that they do not trade places at every command.
 * @param {Session[]} sessions
 */
function inSteadyOrder(sessions) {
  const rankOf = (/** @type {Session} */ session) =>
    ranks.get(idOf(session)) ?? (session.running?.length ? Date.now() : Date.parse(session.last_used));
  ranks = new Map(sessions.map((session) => [idOf(session), rankOf(session)]));
  return sessions.toSorted((a, b) => rankOf(b) - rankOf(a) || idOf(a).localeCompare(idOf(b)));
}

/** @param {Session[]} all The busiest first. */
function list(all) {
  const words = /** @type {HTMLInputElement} */ (byId("filter")).value.toLowerCase().split(" ");
  const matching = all.filter(({ id, workspace, backend }) => {
    const text = `${id} ${workspace ?? ""} ${backend}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  if (matching.length === 0) {
    return [empty(all.length === 0 ? "No sessions. An agent's first command starts one." : "No session matches.")];
  }
  const { limit, more } = paging("sessions", rowsAtFirst);
  const focused = document.activeElement?.closest("#sessions > details")?.id;
  const shown = matching.filter((session, i) => i < limit || isOpen(idOf(session)) || idOf(session) === focused);
  const toOpen = openAtFirst - all.filter((session) => isOpen(idOf(session))).length;
  const partial = shown.length < matching.length;
  return [
    ...inSteadyOrder(shown).map((session, i) => row(session, i < toOpen)),
    partial && el("footer", note(`${shown.length} of ${counted(matching.length, "session")}`), more),
  ];
}

export function showSessions() {
  draw("sessions", ...whenLoaded(load("activity/sessions", versions.activity, versions.records, actionsDone), list));
}
