// The backend picker.

/** @import { Backend, Check, Status } from "./api.js" */
import { call, explain, messageOf } from "./api.js";
import { badge, byId, draw, el, say } from "./dom.js";

/**
 * Health is asked for when a backend appears or changes, and on Refresh: a check may call a vendor.
 * @type {Map<string, Promise<Check[]>>}
 */
const health = new Map();
let round = 0;

export function forgetHealth() {
  health.clear();
  round++;
}

// A browser opens six connections to a server. Checks take three, so that slow ones hold up nothing else.
/** @type {Promise<unknown>[]} */
const lanes = [Promise.resolve(), Promise.resolve(), Promise.resolve()];

/** @param {Backend} backend */
function healthOf(backend) {
  const key = JSON.stringify([backend.name, backend.version, backend.health]);
  let checks = health.get(key);
  if (!checks) {
    const lane = health.size % lanes.length;
    checks = lanes[lane]
      .then(() => /** @type {Promise<Check[]>} */ (call("GET", `backends/${encodeURIComponent(backend.name)}/health`)))
      .catch((error) => [{ ok: false, label: "health", detail: messageOf(error) }]);
    lanes[lane] = checks;
    health.set(key, checks);
  }
  return checks;
}

/**
 * @param {Backend} backend
 * @param {boolean} pinned
 */
function choice(backend, pinned) {
  const radio = Object.assign(el("input"), {
    type: "radio",
    name: "backend",
    id: `backend:${backend.name}`,
    value: backend.name,
    checked: backend.selected,
    disabled: pinned || !backend.enabled,
  });
  const state = badge(backend.enabled ? "checking" : "not enabled", "quiet");
  const name = el("span", el("strong", backend.name), " ", el("small", backend.managed ? "managed" : backend.origin, backend.selected ? " · in use" : ""));
  const label = el("label", radio, name, state, el("small", backend.description));
  if (backend.enabled) {
    void healthOf(backend).then((checks) => {
      const faults = checks.filter((check) => !check.ok);
      state.replaceWith(faults.length === 0 ? badge("ready", "good") : badge("not ready", backend.selected ? "bad" : "quiet"));
      label.append(...faults.map((fault) => Object.assign(el("small", fault.detail), { className: "fault warn" })));
    });
  } else if (backend.health.problem) {
    label.append(Object.assign(el("small", explain(backend.health.problem)), { className: "fault warn" }));
  }
  return label;
}

/**
 * @param {Backend[]} backends
 * @param {Status} status
 */
export function showBackends(backends, status) {
  draw("backends", [backends, status.pinned, round], () => backends.map((backend) => choice(backend, status.pinned)));
  const origin = status.backend_origin === "default" ? "by default" : `by ${status.backend_origin}`;
  say(byId("origin"), status.pinned ? `Locked to ${status.backend} by your administrator: ${status.backend_origin}` : `${status.backend} is chosen ${origin}`);
  byId("use").hidden = status.pinned;
}
