// Everything that reaches the page goes through here, as text.

/** @typedef {Node | string} Child */

/**
 * Shows the characters that could hide or reorder their neighbours.
 * @param {string} text
 */
const visible = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => (c === "\n" ? " ↵ " : `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`));

/**
 * @param {HTMLElement} node
 * @param {string} text
 */
export function say(node, text) {
  if (node.textContent !== visible(text)) {
    node.textContent = visible(text); // a live region speaks at every change
  }
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {...Child} children
 */
export function el(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children.map((child) => (typeof child === "string" ? Object.assign(new Text(), { textContent: visible(child) }) : child)));
  return node;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} text
 * @param {"good" | "warn" | "bad" | "quiet"} tone
 */
export const badge = (text, tone) => Object.assign(el("span", text), { className: `badge ${tone}` });

/** @param {string} text */
export const empty = (text) => Object.assign(el("p", text), { className: "empty" });

/** @param {string} text */
export const code = (text) => el("code", text.length > 200 ? `${text.slice(0, 200)}…` : text);

/** @param {string} iso */
export function time(iso) {
  const date = new Date(iso);
  const today = date.toDateString() === new Date().toDateString();
  return Object.assign(el("time", today ? date.toLocaleTimeString() : date.toLocaleDateString()), { dateTime: iso, title: date.toLocaleString() });
}

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 * @param {string} ifEmpty
 */
export function table(headings, rows, ifEmpty) {
  if (rows.length === 0) {
    return empty(ifEmpty);
  }
  const head = el("tr", ...headings.map((heading) => el("th", heading)));
  return el("table", el("thead", head), el("tbody", ...rows.map((row) => el("tr", ...row.map((cell) => el("td", cell))))));
}

/** @type {Map<string, string>} */
const drawn = new Map();

/**
 * Fills a part of the page, unless it already shows this data. The keyboard's focus stays
 * on the control of the same id, or goes to the part's heading.
 * @param {string} id
 * @param {unknown} data
 * @param {() => Node[]} build
 */
export function draw(id, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(id) === key) {
    return;
  }
  const part = byId(id);
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  part.replaceChildren(...build());
  drawn.set(id, key);
  if (focused) {
    (document.getElementById(focused.id) ?? part.closest("section")?.querySelector("h2"))?.focus();
  }
}
