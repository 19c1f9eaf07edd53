// What a sandbox may read, write and reach.

/** @import { Child } from "./dom.js" */
/** @import { Access, Place, Status } from "./types.js" */
import { withQuery } from "./api.js";
import { draw, el } from "./dom.js";
import { load, versions } from "./live.js";
import { code, counted, disclosure, note, terms, whenLoaded } from "./parts.js";

/**
 * @param {string} id
 * @param {string[] | null} names
 * @param {string} noun
 * @param {number} atOnce Any more are folded away.
 */
function listed(id, names, noun, atOnce = 5) {
  const all = (names ?? []).map(code);
  if (all.length <= atOnce) {
    return all;
  }
  return [disclosure(id, [counted(all.length, noun)], () => [el("ul", ...all.map((name) => el("li", name)))])];
}

/**
 * @param {string} id
 * @param {Access} access
 * @returns {[string, Child[]][]}
 */
const rows = (id, access) => [
  ["Writes", listed(`${id}:write`, access.write, "path")],
  ["Reads", listed(`${id}:read`, access.read, "path")],
  ["Tools", listed(`${id}:tools`, access.tools, "readable path", 0)],
  ["Hidden", listed(`${id}:hidden`, access.hidden, "path", 0)],
  ["Files", [access.files]],
  ["Network", [access.network]],
  ["Reaches", listed(`${id}:hosts`, access.hosts, "host")],
  ["Tokens", listed(`${id}:tokens`, access.credentials, "variable")],
];

/**
 * Shows what a sandbox's last command got, and what the next will get if that differs.
 * @param {string} id
 * @param {Place} place
 */
export function sessionAccess(id, { sandbox, workspace, backend }) {
  /** @param {Access} access */
  const show = (access) => [
    terms(rows(id, access)),
    access.recorded && note("Its last command was given this. A job that started earlier may still have more."),
    access.next && el("div.next", el("h3", "From its next command"), terms(rows(`${id}:next`, access.next))),
  ];
  const path = withQuery("access", { sandbox, workspace, backend });
  return disclosure(id, ["What it may read, write and reach"], () =>
    whenLoaded(load(path, versions.records), show),
  );
}

/** @param {Status} status */
export function showAccess(status) {
  /** @param {Access} access */
  const show = (access) => [
    terms([
      ["Project", [status.workspace && code(status.workspace)]],
      ["Backend", [access.backend]],
      ...rows("access", access),
      ["Approval", [status.approval]],
      ["Undo", [status.checkpoints]],
      ["Limits", [status.limits]],
    ]),
  ];
  draw("access", ...whenLoaded(load("access", versions.records), show));
}
