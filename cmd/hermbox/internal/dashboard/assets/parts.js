// Small pieces that several parts of the page share.

/** @import { Child } from "./dom.js" */
/** @import { Loaded } from "./live.js" */
import { el } from "./dom.js";
import { redraw } from "./live.js";

/**
 * @param {string} text
 * @param {"good" | "warn" | "bad" | "quiet" | "busy"} tone
 */
export const badge = (text, tone) => el(`span.badge.${tone}`, text);

/** @param {string} text */
export const empty = (text) => el("p.empty", text);

/** @param {...Child} children */
export const note = (...children) => el("p.note", ...children);

/**
 * Shows a name or a path on one line.
 * @param {string} text
 */
export const code = (text) =>
  el("code", ...text.split(/(\n)/).map((part) => (part === "\n" ? el("mark", "↵") : part)));

/**
 * @param {number} n
 * @param {string} noun
 */
export const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/**
 * Shows all of a command, with a mark where a line ends rather than wraps.
 * @param {string} text
 */
export const wholeText = (text) => el("pre.command", ...text.split(/(?=\n)/).map((line) => el("span", line)));

/**
 * Shows a command in a list. A long one scrolls, and says so.
 * @param {{command?: string, cut?: number}} source
 */
export function command({ command: text = "", cut }) {
  const shown = wholeText(text);
  const lines = text.split("\n").length;
  const long = lines > 12 || text.length > 2000;
  return el(
    "div.text",
    long ? el("div.scrolls", { tabindex: "0" }, shown) : shown,
    long && el("p.note.warn", `${counted(lines, "line")}, ${counted(text.length, "character")}: scroll to read all.`),
    cut ? el("p.note.warn", `Not shown: the last ${counted(cut, "byte")}.`) : null,
  );
}

/**
 * @param {string} status
 * @param {number | null} [exitCode]
 */
export function outcome(status, exitCode) {
  if (["ok", "exited"].includes(status) && typeof exitCode === "number") {
    return badge(`exit ${exitCode}`, exitCode === 0 ? "good" : "warn");
  }
  if (status === "running") {
    return badge(status, "busy");
  }
  if (status === "started") {
    return badge(status, "quiet");
  }
  return badge(status.replaceAll("_", " "), ["ok", "delivered"].includes(status) ? "good" : "bad");
}

/**
 * Names a session, since its name alone may be that of another project's.
 * @param {string} session
 * @param {string | undefined} project
 * @param {string} backend
 */
export const origin = (session, project, backend) =>
  el("span.origin", "session ", code(session), project && " in ", project && code(project), ` on ${backend}`);

/**
 * A list of terms, without those that have nothing to show.
 * @param {[string, Child[] | null | undefined][]} rows
 */
export function terms(rows) {
  const shown = rows.flatMap(([term, children]) => {
    const items = (children ?? []).filter(Boolean).map((item) => el("li", item));
    return items.length > 0 ? [el("dt", term), el("dd", el("ul", ...items))] : [];
  });
  return el("dl", ...shown);
}

/**
 * Shows what has been loaded, or why it has not.
 * @template T
 * @param {Loaded<T>} loaded
 * @param {(value: T) => Child[]} show
 * @returns {Child[]}
 */
export function whenLoaded({ value, problem }, show) {
  if (problem) {
    return [el("p.empty.bad", problem)];
  }
  return value === undefined ? [empty("Loading…")] : show(value);
}

/** @type {Map<string, boolean>} */
const opened = new Map();

/** @param {string} id */
export const isOpen = (id) => opened.get(id) ?? false;

/**
 * A part that opens. Its contents are built, and so loaded, only while it is open.
 * @param {string} id
 * @param {Child[]} summary
 * @param {() => Child[]} contents
 * @param {boolean} openAtFirst
 */
export function disclosure(id, summary, contents, openAtFirst = false) {
  const open = opened.get(id) ?? openAtFirst;
  opened.set(id, open);
  return el("details", { id, open }, el("summary", ...summary), open && el("div.contents", ...contents()));
}

/** @param {Event} event */
function noteToggle({ target }) {
  if (target instanceof HTMLDetailsElement) {
    opened.set(target.id, target.open);
    redraw();
  }
}

addEventListener("toggle", noteToggle, { capture: true });

/** @type {Map<string, number>} */
const limits = new Map();

/**
 * Returns how many rows a list shows, and a button that raises this.
 * @param {string} list
 * @param {number} atFirst
 */
export function paging(list, atFirst) {
  const limit = limits.get(list) ?? atFirst;
  const onclick = () => {
    limits.set(list, limit * 3);
    redraw();
  };
  return { limit, more: el("button.more", { id: `more:${list}`, type: "button", onclick }, "Show more") };
}
