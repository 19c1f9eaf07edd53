// What one session did: its commands, who approved them, and the files and hosts that they touched.

/** @import { Child } from "./dom.js" */
/** @import { Approval, Host, Item, Session } from "./types.js" */
import { actionButton, actionsDone } from "./actions.js";
import { call, withQuery } from "./api.js";
import { changedFiles } from "./changes.js";
import { el } from "./dom.js";
import { currentSecond, load, versions } from "./live.js";
import { badge, code, command, empty, isOpen, note, outcome, paging, whenLoaded } from "./parts.js";
import { duration, secondOf, time } from "./time.js";

const itemsAtFirst = 6;

/** @type {Record<string, string>} */
const verbs = { file: "Wrote ", delivery: "Transfer of " };

/** @param {Item} item */
function timeTaken({ status, time: started, duration_ms: milliseconds = 0 }) {
  if (status === "running") {
    return duration(currentSecond() - secondOf(started));
  }
  return milliseconds >= 1000 ? duration(milliseconds / 1000) : "";
}

/**
 * @param {Item} item
 * @param {string} [id]
 * @param {Child[]} details
 */
export function itemRow(item, id, details = []) {
  const status = item.job && item.status === "ok" ? "started" : item.status;
  const subject = item.path ? el("p", verbs[item.kind], code(item.path)) : item.command && command(item);
  return el(
    "li.item",
    { id },
    time(item.time),
    el(
      "div.what",
      subject,
      item.kind === "network" && !subject && el("p", "A job or a background process"),
      item.reason && note(item.reason),
      ...details,
    ),
    el(
      "span.result",
      el("small", timeTaken(item)),
      item.undone && badge("undone", "quiet"),
      status && outcome(status, item.exit_code),
    ),
  );
}

/** @param {Approval} approval */
function approvalLine({ decision, by, reason, host }) {
  const answer = el(decision.startsWith("approved") ? "span.good" : "span.warn", decision, by && ` through ${by}`);
  return el("p.note.approval", answer, host ? el("span", ": ", code(host)) : reason && `: ${reason}`);
}

/**
 * @param {string} id
 * @param {Host} host
 */
function hostLine(id, { host, port, decision, reason, entry, allowed }) {
  const state = decision === "allowed" ? badge("reached", "quiet") : badge("refused", "bad");
  const line = (/** @type {Child[]} */ ...rest) =>
    el("div.host", { id }, state, code(port ? `${host}:${port}` : host), ...rest);
  if (decision === "allowed") {
    return line();
  }
  if (allowed) {
    return line(badge("allowed now", "good"));
  }
  if (!entry) {
    return line(el("small", reason));
  }
  const allow = actionButton({
    id: `allow:${id}`,
    verb: "Allow",
    subject: entry,
    explain: () => [el("p", code(entry), " is added to terminal.network_allow, so every project can reach it.")],
    work: () => call("POST", "network/allow", { host: entry }),
  });
  return line(...allow);
}

/** @type {Map<string, Item[]>} Each session's items that have their diff open. */
const beingRead = new Map();

/**
 * @param {string} id The session's part of the page.
 * @param {Session} session
 */
export function activity(id, session) {
  const { limit, more } = paging(id, itemsAtFirst);
  const path = withQuery("activity", { session: session.id, sandbox: session.sandbox, limit: limit + 1 });
  const idOf = (/** @type {Item} */ item) => `${id}:${item.key}`;

  /** @param {Item} item */
  const row = (item) =>
    itemRow(item, idOf(item), [
      ...(item.approvals ?? []).map(approvalLine),
      ...(item.hosts ?? []).map((host) => hostLine(`${idOf(item)}:${host.host}:${host.port}`, host)),
      item.changed &&
        changedFiles(`${idOf(item)}:diff`, { ...item.changed, undone: item.undone }, { ...session, ...item }),
    ]);

  /** @param {Item[]} items */
  const list = (items) => {
    // A diff must not drop off the list while it is being read.
    const newest = items.slice(0, limit);
    const older = (beingRead.get(id) ?? []).filter((item) => !newest.some(({ key }) => key === item.key));
    const shown = [...newest, ...older];
    const reading = shown.filter((item) => isOpen(`${idOf(item)}:diff`));
    beingRead.set(id, reading);
    const rows = shown.filter((item, i) => i < newest.length || reading.includes(item)).map(row);
    return [rows.length > 0 ? el("ol.items", ...rows) : empty("Nothing in the log."), items.length > limit && more];
  };
  return whenLoaded(load(path, versions.activity, versions.config, actionsDone), list);
}
