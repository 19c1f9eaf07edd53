// The backend picker.

/** @import { Loaded } from "./live.js" */
/** @import { Backend, Check, Status } from "./types.js" */
import { act, askFirst, progress } from "./actions.js";
import { call, explain } from "./api.js";
import { byId, draw, el } from "./dom.js";
import { load } from "./live.js";
import { badge } from "./parts.js";

const picker = /** @type {HTMLFormElement} */ (byId("picker"));

/**
 * Returns why a backend could not work, or nothing until that is known. A check may call a vendor, so only a
 * change of settings and Refresh repeat it.
 * @param {Backend} backend
 */
function faultsOf({ name, health, enabled }) {
  if (health.problem || !enabled) {
    return health.problem ? [explain(health.problem)] : [];
  }
  /** @type {Loaded<Check[]>} */
  const { value, problem } = load(`backends/${encodeURIComponent(name)}/health`);
  return problem ? [problem] : value?.filter((check) => !check.ok).map((check) => check.detail);
}

/**
 * @param {Backend} backend
 * @param {string[] | undefined} faults
 */
function state(backend, faults) {
  if (!backend.enabled) {
    return badge("not enabled", "quiet");
  }
  if (!faults) {
    return badge("checking", "quiet");
  }
  return faults.length === 0 ? badge("ready", "good") : badge("not ready", backend.selected ? "bad" : "quiet");
}

/**
 * @param {Backend} backend
 * @param {boolean} pinned
 */
function choice(backend, pinned) {
  const { name, selected, enabled } = backend;
  const faults = faultsOf(backend);
  const radio = { type: "radio", name: "backend", id: `backend:${name}`, value: name };
  const source = el("small", backend.managed ? "managed" : backend.origin, selected && " · in use");
  return el(
    "label",
    { id: `choice:${name}` },
    el("input", radio, { checked: selected, disabled: pinned || !enabled }),
    el("span.name", el("strong", name), " ", source),
    state(backend, faults),
    el("small.description", backend.description),
    ...(faults ?? []).map((fault) => el("small.fault", fault)),
  );
}

/** @type {Backend[]} */
let offered = [];

/**
 * @param {Backend[]} backends
 * @param {Status} status
 */
export function showBackends(backends, { backend, backend_origin: origin, pinned }) {
  const changed = offered.find(({ selected }) => selected)?.name !== backends.find(({ selected }) => selected)?.name;
  offered = backends;
  draw("backends", ...backends.map((each) => choice(each, pinned)));
  if (changed) {
    picker.reset(); // to mark the one that is now in use
  }
  const why = pinned ? `Locked to ${backend} by your administrator: ${origin}` : `${backend} is chosen by ${origin}`;
  draw("origin", why);
  draw("use-progress", progress("use"));
  byId("use").hidden = pinned;
}

picker.addEventListener("submit", (event) => {
  event.preventDefault();
  const backend = offered.find(({ name }) => name === new FormData(picker).get("backend"));
  if (!backend) {
    return;
  }
  const faults = (faultsOf(backend) ?? []).map((fault) => el("p", fault));
  const use = () => void act("use", () => call("PUT", "backend", { name: backend.name }));
  if (faults.length > 0) {
    askFirst("Use", `${backend.name}, which is not ready`, faults, use);
  } else {
    use();
  }
});
