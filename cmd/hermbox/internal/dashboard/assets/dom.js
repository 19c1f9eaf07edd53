// Everything that reaches the page goes through here, as text.

/**
 * @typedef {Node | string | false | null | undefined} Child
 * @typedef {Record<string, string | boolean | undefined | ((event: Event) => void)>} Attributes
 */

/** What could hide, imitate a space, or reorder its neighbours. Tabs and line breaks are not among it. */
const invisible = /((?:(?![ \t\n])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+)/u;

/** @param {string} characters */
const spell = (characters) =>
  [...characters].map((c) => `\\u${c.codePointAt(0)?.toString(16).padStart(4, "0")}`).join("");

/**
 * Spells out invisible characters, with a mark that text which only looks so does not get.
 * @param {string} text
 * @returns {(Node | string)[]}
 */
function visible(text) {
  return text
    .split(invisible)
    .map((part, i) => (i % 2 === 0 ? part : el("mark", spell(part))))
    .filter((part) => part !== "");
}

/**
 * Makes an element from a name such as "p.note". A string among the children is always text.
 * @param {string} name
 * @param {...(Child | Attributes)} parts
 */
export function el(name, ...parts) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const part of parts) {
    if (typeof part === "string") {
      visible(part).forEach((piece) => node.append(piece));
    } else if (part instanceof Node) {
      node.append(part);
    } else if (part) {
      setAttributes(node, part);
    }
  }
  return node;
}

/**
 * @param {HTMLElement} node
 * @param {Attributes} attributes
 */
function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      Object.assign(node, { [name]: value });
    } else if (value) {
      node.setAttribute(name, value === true ? "" : value);
    }
  }
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Makes a part of the page show these children. It changes only what differs, so the focus, the selection
 * and scrolling stay. An element with an id is never reused for another id.
 * @param {string} id
 * @param {...Child} children
 */
export function draw(id, ...children) {
  const part = byId(id);
  const around = [];
  for (let node = document.activeElement; node && part.contains(node); node = node.parentElement) {
    around.push(node);
  }
  patchChildren(part, el("div", ...children));
  if (around.length > 0 && !around[0].isConnected) {
    // Never to a neighbour's button: the next key was not meant for that.
    const row = around.find((node) => node.isConnected && node.matches("details"))?.querySelector("summary");
    (row ?? part.closest("section")?.querySelector("h2"))?.focus({ preventScroll: true });
  }
}

/**
 * Names each child by its id, or else by its kind and its place among those of that kind.
 * @param {Node} parent
 */
function namedChildren(parent) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  /** @type {Map<string, ChildNode>} */
  const named = new Map();
  for (const node of parent.childNodes) {
    const kind = node instanceof Element ? `${node.nodeName}#${node.id || node.classList[0]}` : node.nodeName;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    named.set(`${counts.get(kind)} ${kind}`, node);
  }
  return named;
}

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function patchChildren(shown, wanted) {
  const [before, after] = [namedChildren(shown), namedChildren(wanted)];
  for (const [name, node] of before) {
    if (!after.has(name)) {
      node.remove();
    }
  }
  let next = shown.firstChild;
  for (const [name, node] of after) {
    const kept = before.get(name);
    if (next && kept === next) {
      next = next.nextSibling;
    } else {
      shown.insertBefore(kept ?? node, next);
    }
    if (kept instanceof Text && node instanceof Text) {
      patchText(kept, node.data);
    } else if (kept instanceof HTMLElement && node instanceof HTMLElement) {
      patchElement(kept, node);
    }
  }
}

/**
 * @param {Text} shown
 * @param {string} text
 */
function patchText(shown, text) {
  if (!text.startsWith(shown.data)) {
    shown.data = text;
  } else if (text !== shown.data) {
    shown.appendData(text.slice(shown.length));
  }
}

/** These belong to the person, and to the guard against stray clicks. */
const notPatched = ["open", "aria-disabled"];

/**
 * @param {HTMLElement} shown
 * @param {HTMLElement} wanted
 */
function patchElement(shown, wanted) {
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (notPatched.includes(name) || value === shown.getAttribute(name)) {
      continue;
    }
    if (value === null) {
      shown.removeAttribute(name);
    } else {
      shown.setAttribute(name, value);
    }
  }
  shown.onclick = wanted.onclick;
  if (shown.matches(".output")) {
    patchOutput(shown, wanted);
  } else {
    patchChildren(shown, wanted);
  }
}

/**
 * Follows the end of a job's output. While the person has scrolled back or selected some, it may only grow.
 * @param {HTMLElement} shown
 * @param {HTMLElement} wanted
 */
function patchOutput(shown, wanted) {
  const atEnd = shown.scrollHeight - shown.scrollTop - shown.clientHeight < 4;
  const selection = getSelection();
  const selected = selection !== null && !selection.isCollapsed && selection.containsNode(shown, true);
  if (atEnd && !selected) {
    patchChildren(shown, wanted);
    shown.scrollTop = shown.scrollHeight;
  } else if (wanted.textContent.startsWith(shown.textContent)) {
    patchChildren(shown, wanted);
  }
}
