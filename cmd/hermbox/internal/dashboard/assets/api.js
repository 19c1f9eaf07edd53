// Calls to the HTTP API.

/** @import { Problem } from "./types.js" */

/** Moves the token out of the address, where a screenshot or a bookmark would keep it. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem("token", encodeURIComponent(token)); // a mistyped one must still fit in a header
    history.replaceState(null, "", location.pathname);
  }
}

/** @param {Problem} problem */
export const explain = (problem) => [problem.message, problem.hint].filter(Boolean).join("; ");

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** Means that no call can work for now, whatever it asks. */
export class Disconnected extends Error {}

const stopped =
  "hermbox serve has stopped, so this page is out of date. Start it again, and open the Dashboard link that it prints.";
const silent =
  "hermbox serve does not answer, so this page is out of date. If it is suspended, resume it with fg in its terminal.";
const wrongToken =
  "This page's token is missing or wrong. Open the Dashboard link that hermbox serve printed: it is new at each start.";

/**
 * Adds the parameters that have a value.
 * @param {string} path
 * @param {Record<string, string | number | boolean | undefined>} parameters
 */
export function withQuery(path, parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return `${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {number} [seconds] How long the server may take.
 * @returns {Promise<T>}
 */
export async function call(method, path, body, seconds) {
  const signal = seconds ? AbortSignal.timeout(seconds * 1000) : undefined;
  const disconnect = () => Promise.reject(new Disconnected(signal?.aborted ? silent : stopped));
  const response = await fetch(`/v1/${path}`, {
    method,
    headers: { Authorization: `Bearer ${sessionStorage.getItem("token") ?? ""}` },
    body: body && JSON.stringify(body),
    signal,
  }).catch(disconnect);
  const answer = await response.json().catch(disconnect);
  if (response.status === 401) {
    throw new Disconnected(wrongToken);
  }
  if (!response.ok) {
    throw new Error(explain(answer.error));
  }
  return answer;
}
