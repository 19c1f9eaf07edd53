// Each plugin, with its audit.

/** @import { Audit, Backend, Origin, Plugin } from "./api.js" */
/** @import { Child } from "./dom.js" */
import { call, explain, messageOf } from "./api.js";
import { badge, byId, draw, el, empty } from "./dom.js";

/** @param {Origin} origin */
function service(origin) {
  const credential = origin.credential ? ` with ${origin.credential.env}` : "";
  return [`${origin.configured || origin.url}${credential}`, ...(origin.allow ?? []).map((route) => el("code", route))];
}

/** @param {Audit["findings"][number]} finding */
function finding({ severity, message }) {
  return el("span", badge(severity, severity === "high" ? "bad" : severity === "medium" ? "warn" : "quiet"), " ", message);
}

/** @param {Audit} audit */
function report({ can, capabilities, effective_flags, findings, receives, replies, setup, sha256, signer, source }) {
  /** @type {[string, Child[]][]} */
  const rows = [
    ["Findings", findings.length > 0 ? findings.map(finding) : ["none"]],
    ["HTTP", (capabilities.http ?? []).flatMap(service)],
    ["WebSocket", (capabilities.websocket ?? []).flatMap(service)],
    ["Confined", capabilities.confined ? ["runs commands on this machine, within the workspace"] : []],
    ["Programs", Object.values(capabilities.process?.command_lines ?? {}).map((line) => el("code", line))],
    ["Receives", receives],
    ["Tokens", replies],
    ["Can also", can],
    ["Setup text", setup.map((step) => el("code", step))],
    ["Approval", [effective_flags.skip_container_guards ? "skipped; deny rules still hold" : "dangerous commands ask"]],
    ["Signer", [signer ? `${signer.id}, ${signer.trusted ? "trusted" : "not one of plugins.trusted_keys"}` : "none"]],
    ["Source", source ? [el("code", source)] : []],
    ["SHA-256", [el("code", sha256)]],
  ];
  const filled = rows.filter(([, items]) => items.length > 0);
  return el("dl", ...filled.flatMap(([term, items]) => [el("dt", term), el("dd", el("ul", ...items.map((item) => el("li", item))))]));
}

/** @param {Plugin} plugin */
function entry(plugin) {
  const state = badge(plugin.state, plugin.state === "enabled" ? "good" : plugin.state === "broken" ? "bad" : "quiet");
  const summary = Object.assign(el("summary", el("strong", plugin.name), " ", el("small", plugin.version, plugin.managed ? " · managed" : ""), state), { id: `plugin:${plugin.name}` });
  const audit = el("div");
  const details = el("details", summary, ...(plugin.problem ? [el("p", explain(plugin.problem))] : []), audit);
  details.addEventListener("toggle", async () => {
    if (details.open) {
      const path = `plugins/${encodeURIComponent(plugin.name)}/audit`;
      audit.replaceChildren(await /** @type {Promise<Audit>} */ (call("GET", path)).then(report, (error) => el("p", messageOf(error))));
    }
  });
  details.open = byId(summary.id)?.closest("details")?.open ?? false;
  return details;
}

/**
 * @param {Plugin[]} installed
 * @param {Backend[]} backends
 */
export function showPlugins(installed, backends) {
  const bundled = backends
    .filter((backend) => backend.origin === "bundled")
    .map(({ name, version, enabled }) => ({ name, version: version ?? "", state: enabled ? "bundled" : "refused" }));
  // An overridden plugin's name leads to the managed one's audit.
  const all = [...installed.filter((plugin) => plugin.state !== "overridden"), ...bundled];
  draw("plugins", all, () => (all.length > 0 ? all.map(entry) : [empty("No plugins.")]));
}
