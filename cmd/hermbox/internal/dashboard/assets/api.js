// The parts of the HTTP API that the page uses.

/**
 * @typedef {{message: string, hint: string}} Problem
 * @typedef {{backend: string, backend_origin: string, pinned: boolean, confinement_text: string, approval: string, problem: Problem | null}} Status
 * @typedef {{name: string, description: string, version?: string, origin: string, managed: boolean, selected: boolean, enabled: boolean, health: {state: string, problem?: Problem}}} Backend
 * @typedef {{ok: boolean, label: string, detail: string}} Check
 * @typedef {{name: string, version: string, state: string, managed?: boolean, sha256?: string, problem?: Problem}} Plugin
 * @typedef {{id: string, backend: string, sandbox: string, cwd: string, last_used: string}} Session
 * @typedef {{id: string, backend: string, command: string, started: string, state: string, exit_code: number | null}} Job
 * @typedef {{url: string, configured?: string, allow?: string[], credential?: {env: string}}} Origin
 *
 * @typedef {object} Audit
 * @property {string} sha256
 * @property {{id: string, trusted: boolean} | null} signer
 * @property {{skip_container_guards: boolean}} effective_flags
 * @property {{http?: Origin[], websocket?: Origin[], confined?: object, process?: {command_lines: Record<string, string>}}} capabilities
 * @property {string[]} receives
 * @property {string[]} replies
 * @property {string[]} can
 * @property {string[]} setup
 * @property {string} source
 * @property {{severity: string, message: string}[]} findings
 *
 * @typedef {object} Entry
 * @property {string} time
 * @property {string} kind
 * @property {string} [backend]
 * @property {string} [command]
 * @property {string} [status]
 * @property {number} [exit_code]
 * @property {string} [path]
 * @property {string} [reason]
 */

/** Moves the token out of the address, where a screenshot or a bookmark would keep it. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname);
  }
}

/** @param {Problem} problem */
export const explain = (problem) => [problem.message, problem.hint].filter(Boolean).join("; ");

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export async function call(method, path, body) {
  const response = await fetch(`/v1/${path}`, {
    method,
    headers: { Authorization: `Bearer ${sessionStorage.getItem("token") ?? ""}` },
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw new Error("hermbox serve does not answer; what is shown may be out of date");
  });
  if (response.status === 401) {
    throw new Error("Open the Dashboard link that hermbox serve printed. It has a new token each time that it starts.");
  }
  const answer = await response.json();
  if (!response.ok) {
    throw new Error(explain(answer.error));
  }
  return answer;
}
