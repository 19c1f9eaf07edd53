// Files that were delivered to the user, or refused.

/** @import { Entry } from "./types.js" */
import { withQuery } from "./api.js";
import { draw, el } from "./dom.js";
import { load, versions } from "./live.js";
import { code, empty, note, outcome, paging, whenLoaded } from "./parts.js";
import { time } from "./time.js";

const rowsAtFirst = 8;

/** @param {Entry} entry */
function row(entry) {
  const what = el("div.what", code(entry.path ?? ""), note(entry.reason));
  return el("li.item", { id: `delivery:${entry.time}` }, time(entry.time), what, outcome(entry.status ?? ""));
}

export function showDeliveries() {
  const { limit, more } = paging("deliveries", rowsAtFirst);
  /** @param {Entry[]} entries */
  const list = (entries) => [
    entries.length > 0 ? el("ol.items", ...entries.toReversed().map(row)) : empty("No deliveries."),
    entries.length >= limit && el("footer", more),
  ];
  draw("deliveries", ...whenLoaded(load(withQuery("log", { kind: "delivery", limit }), versions.activity), list));
}
