// Changes to a workspace, each with its diff and Undo.

/** @import { Change, Changed, ChangedPath, Place } from "./types.js" */
import { actionButton, actionsDone } from "./actions.js";
import { call, withQuery } from "./api.js";
import { el } from "./dom.js";
import { load, versions } from "./live.js";
import { badge, code, command, counted, disclosure, empty, note, paging, whenLoaded } from "./parts.js";
import { time } from "./time.js";

const namesInSummary = 3;
const pathsAtFirst = 30;
const linesAtFirst = 1000;
const changesAtFirst = 10;

/** @param {ChangedPath} path */
function pathLine({ path, action, note: remark, left_out: leftOut }) {
  const tone = action === "added" ? "good" : action === "deleted" ? "bad" : "quiet";
  const warning = leftOut && el("small.warn", ` Undo does not cover it: ${leftOut}`);
  return el("li", badge(action, tone), " ", code(path), remark && el("small", ` ${remark}`), warning);
}

/** @param {string} line */
function diffLine(line) {
  const kind = /^(@@|diff |--- |\+\+\+ )/.test(line) ? "heading" : { "+": "added", "-": "removed" }[line[0]];
  return el(`span.${kind ?? "same"}`, `${line}\n`);
}

/**
 * @param {string} id
 * @param {Change} change
 * @param {Place} place
 */
function undoButton(id, change, { workspace, backend }) {
  return actionButton({
    id: `undo:${id}`,
    verb: "Undo",
    subject: `change ${change.id}`,
    explain: () => [
      change.command && command(change),
      el("p", `This takes back its change to ${counted(change.count, "path")} in `, code(workspace ?? ""), "."),
      el("p", "If one of them has changed since, nothing is done."),
    ],
    work: () => call("POST", "undo", { id: change.id, workspace, backend }),
  });
}

/**
 * @param {string} id
 * @param {Change} change
 * @param {Place} place
 */
function contents(id, change, place) {
  const [paths, pathPages] = [change.paths ?? [], paging(`${id}:paths`, pathsAtFirst)];
  const [lines, linePages] = [change.diff?.replace(/\n$/, "").split("\n") ?? [], paging(`${id}:lines`, linesAtFirst)];
  const diff = el("pre.diff", { tabindex: "0" }, ...lines.slice(0, linePages.limit).map(diffLine));
  return [
    el("ul.paths", ...paths.slice(0, pathPages.limit).map(pathLine)),
    paths.length > pathPages.limit && pathPages.more,
    change.diff && diff,
    lines.length > linePages.limit && linePages.more,
    ...(change.notices ?? []).map((notice) => note(notice)),
    el("div.buttons", ...(change.undone ? [badge("undone", "quiet")] : undoButton(id, change, place))),
  ];
}

/**
 * Names the files of a change, and opens to its diff. Reading that takes a checkpoint, so it does not follow
 * every command.
 * @param {string} id
 * @param {Changed & {undone?: boolean}} changed
 * @param {Place} place
 */
export function changedFiles(id, changed, place) {
  const names = (changed.paths ?? []).slice(0, namesInSummary).flatMap((path, i) => [i > 0 ? ", " : "", code(path)]);
  const more = changed.count > namesInSummary && ` and ${changed.count - namesInSummary} more`;
  const path = withQuery(`changes/${changed.id}`, { workspace: place.workspace, backend: place.backend, diff: true });
  return disclosure(id, [el("span.changed", "Changed ", ...names, more)], () =>
    whenLoaded(load(path, changed.undone, actionsDone), (change) => contents(id, change, place)),
  );
}

/**
 * Lists a project's changes, whoever made them: jobs, `hermbox run` and undo among them.
 * @param {string} id
 * @param {Place} place
 */
export function projectChanges(id, place) {
  const { limit, more } = paging(id, changesAtFirst);
  const path = withQuery("changes", { workspace: place.workspace, backend: place.backend, limit });

  /** @param {Change} change */
  const row = (change) => {
    const changed = { ...change, paths: (change.paths ?? []).map((each) => each.path) };
    const kind = change.undoes ? `undo of change ${change.undoes}` : change.kind;
    return el(
      "li.item",
      { id: `${id}:${change.id}` },
      time(change.time),
      el(
        "div.what",
        change.command && command(change),
        note(`Change ${change.id}: ${kind}`, change.session && el("span", ", in session ", code(change.session))),
        changedFiles(`${id}:${change.id}:diff`, changed, place),
      ),
      el("span.result", change.undone && badge("undone", "quiet")),
    );
  };

  /** @param {Change[]} changes */
  const list = (changes) => [
    changes.length > 0 ? el("ol.items", ...changes.map(row)) : empty("No changes."),
    changes.length >= limit && more,
  ];
  return disclosure(id, ["All changes in this project"], () =>
    whenLoaded(load(path, versions.activity, versions.records, actionsDone), list),
  );
}
