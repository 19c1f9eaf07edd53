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

/** A checkpoint that is taken while a command runs splits its work into several changes. */
const partial = 'This is only the last of its changes. The others are under "All changes in this project".';

/** @param {ChangedPath} path */
function pathLine({ path, action, note: remark, left_out: leftOut }) {
  const tone = action === "added" ? "good" : action === "deleted" ? "bad" : "quiet";
  const warning = leftOut && el("small.warn", ` Undo does not cover it: ${leftOut}`);
  return el("li", badge(action, tone), " ", code(path), remark && el("small", ` ${remark}`), warning);
}

/**
 * Goes by a line's place, since a file's own text may look like a heading once it has its + or -.
 * @param {string[]} lines
 */
function diffLines(lines) {
  let inHunk = false;
  return lines.map((line) => {
    const isHunkHeading = line.startsWith("@@");
    inHunk = isHunkHeading || (inHunk && !line.startsWith("diff "));
    const kind = inHunk && !isHunkHeading ? { "+": "added", "-": "removed" }[line[0]] : "heading";
    return el(`span.${kind ?? "same"}`, `${line}\n`);
  });
}

/** @type {Record<string, string>} Why a change may hold more than its command's work, or the opposite of it. */
const cautions = {
  shared: "Another session was at work too, and this change may hold its work.",
  background: "This change was made in the background, and may hold your own edits.",
  outside: "No sandbox made this change, so it is probably your own.",
  undo: "This change is an undo, so what it took back comes back.",
};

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
      change.kind in cautions && el("p.warn", cautions[change.kind]),
      el("p", `This takes back the change to ${counted(change.count, "path")} in `, code(workspace ?? ""), "."),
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
  const diff = el("pre.diff", { tabindex: "0" }, ...diffLines(lines.slice(0, linePages.limit)));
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
  const summary = names.length > 0 ? [...names, more] : [counted(changed.count, "path")];
  const path = withQuery(`changes/${changed.id}`, { workspace: place.workspace, backend: place.backend, diff: true });
  /** @param {Change} change */
  const show = (change) => [change.count < changed.count && el("p.note.warn", partial), ...contents(id, change, place)];
  return disclosure(id, [el("span.changed", "Changed ", ...summary)], () =>
    whenLoaded(load(path, changed.undone, actionsDone), show),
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
