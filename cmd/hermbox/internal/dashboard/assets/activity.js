// What one session did: its commands, who approved them, and the files and hosts that they touched.

/** @import { Child } from "./dom.js" */
/** @import { Approval, Host, Item, Session } from "./types.js" */
import { actionButton, actionsDone } from "./actions.js";
import { call, withQuery } from "./api.js";
import { changedFiles } from "./changes.js";
import { el } from "./dom.js";
import { currentSecond, load, versions } from "./live.js";
import { badge, code, command, counted, empty, isOpen, note, outcome, paging, whenLoaded } from "./parts.js";
import { duration, secondOf, time } from "./time.js";

const itemsAtFirst = 6;
const hostsAtFirst = 10;

/** @param {Item} item */
function timeTaken({ status, time: started, duration_ms: milliseconds = 0 }) {
  if (status === "running") {
    return duration(currentSecond() - secondOf(started));
  }
  return milliseconds >= 1000 ? duration(milliseconds / 1000) : "";
}

/** @param {Approval} approval */
function approvalLine({ decision = "", by, reason, host }) {
  const answer = el(decision.startsWith("approved") ? "span.good" : "span.warn", decision, by && ` through ${by}`);
  return el("p.note.approval", answer, host ? el("span", ": ", code(host)) : reason && `: ${reason}`);
}

/**
 * Says what was done, and what hermbox said of it.
 * @param {Item} item
 * @returns {Child[]}
 */
function account(item) {
  switch (item.kind) {
    case "delivery":
      return [el("p", "Transfer of ", code(item.path ?? "")), note(item.reason)];
    case "undo":
      return item.status === "ok" ? [el("p", `Undo of ${item.reason}`)] : [el("p", "Undo"), note(item.reason)];
    case "network":
      return [el("p", "A job or a background process"), note(item.reason)];
    case "decision": // on a write, or on what was typed into a job
      return [command(item), approvalLine(item)];
    default:
      return [command(item), note(item.reason)];
  }
}

/**
 * @param {Item} item
 * @param {Session} session
 * @param {string} [id]
 * @param {Child[]} details
 */
export function itemRow(item, session, id, details = []) {
  const status = item.job && item.status === "ok" ? "started" : item.status;
  // Projects that share a sandbox share its sessions.
  const project = item.workspace !== session.workspace && item.workspace;
  return el(
    "li.item",
    { id },
    time(item.time),
    el("div.what", ...account(item), project && note("In ", code(project)), ...details),
    el(
      "span.result",
      el("small", timeTaken(item)),
      item.undone && badge("undone", "quiet"),
      status && outcome(status, item.exit_code),
    ),
  );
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
    return line(reason && el("small", reason)); // such as that no more were logged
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

/**
 * Lists the newest of an item's hosts, since a command may try thousands.
 * @param {string} id
 * @param {Host[]} hosts
 */
function hostLines(id, hosts) {
  const { limit, more } = paging(`${id}:hosts`, hostsAtFirst);
  return [
    hosts.length > limit && el("div.buttons", el("small", `${limit} of ${counted(hosts.length, "host")}`), more),
    ...hosts.slice(-limit).map((host) => hostLine(`${id}:${host.host}:${host.port}`, host)),
  ];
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
    itemRow(item, session, idOf(item), [
      ...(item.approvals ?? []).map(approvalLine),
      ...hostLines(idOf(item), item.hosts ?? []),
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
  return whenLoaded(load(path, versions.activity, actionsDone), list);
}
