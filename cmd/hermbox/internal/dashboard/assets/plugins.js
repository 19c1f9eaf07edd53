// Each plugin, with its audit.

/** @import { Audit, Backend, Origin, Plugin } from "./types.js" */
import { explain } from "./api.js";
import { draw, el } from "./dom.js";
import { load } from "./live.js";
import { badge, code, disclosure, empty, terms, whenLoaded } from "./parts.js";

/** @param {Origin} origin */
function service(origin) {
  const credential = origin.credential ? ` with ${origin.credential.env}` : "";
  return [`${origin.configured || origin.url}${credential}`, ...(origin.allow ?? []).map(code)];
}

/** @param {Audit["findings"][number]} finding */
function finding({ severity, message }) {
  const tone = severity === "high" ? "bad" : severity === "medium" ? "warn" : "quiet";
  return el("span", badge(severity, tone), " ", message);
}

/** @param {Audit} audit */
function report({ can, capabilities, effective_flags, findings, receives, replies, setup, sha256, signer, source }) {
  return terms([
    ["Findings", findings.length > 0 ? findings.map(finding) : ["none"]],
    ["HTTP", capabilities.http?.flatMap(service)],
    ["WebSocket", capabilities.websocket?.flatMap(service)],
    ["Confined", [capabilities.confined && "runs commands on this machine, within the workspace"]],
    ["Programs", Object.values(capabilities.process?.command_lines ?? {}).map(code)],
    ["Receives", receives],
    ["Tokens", replies],
    ["Can also", can],
    ["Setup text", setup.map(code)],
    ["Approval", [effective_flags.skip_container_guards ? "skipped; deny rules still hold" : "dangerous commands ask"]],
    ["Signer", [signer ? `${signer.id}, ${signer.trusted ? "trusted" : "not one of plugins.trusted_keys"}` : "none"]],
    ["Source", [source && code(source)]],
    ["SHA-256", [code(sha256)]],
  ]);
}

/** @param {Plugin} plugin */
function row({ name, version, state, managed, problem }) {
  const tone = state === "enabled" ? "good" : state === "broken" ? "bad" : "quiet";
  const title = el("div.title", el("strong", name), el("span.origin", version, managed && " · managed"));
  title.append(badge(state, tone));
  return disclosure(`plugin:${name}`, [title], () => [
    problem && el("p.warn", explain(problem)),
    ...whenLoaded(load(`plugins/${encodeURIComponent(name)}/audit`), (audit) => [report(audit)]),
  ]);
}

/** @param {Backend[]} backends */
export function showPlugins(backends) {
  const bundled = backends
    .filter((backend) => backend.origin === "bundled")
    .map(({ name, version, enabled }) => ({ name, version: version ?? "", state: enabled ? "bundled" : "refused" }));
  /** @param {Plugin[]} installed */
  const list = (installed) => {
    // An overridden plugin's name leads to the managed one's audit.
    const all = [...installed.filter((plugin) => plugin.state !== "overridden"), ...bundled];
    return all.length > 0 ? all.map(row) : [empty("No plugins.")];
  };
  draw("plugins", ...whenLoaded(load("plugins"), list));
}
