// Keeps the page current. Each redraw describes the whole page, and asks through load() for the data that
// it needs. So nothing is fetched for a part that is closed, and nothing at all until something changes.

/** @import { Versions } from "./types.js" */
import { call, Disconnected, messageOf, withQuery } from "./api.js";

const watchSeconds = 5;
const retryMilliseconds = 1500;
/** Keeps a busy agent from costing the server more than a few reloads a second. */
const restMilliseconds = 250;

/**
 * Each changes when what it names does: `activity` the log and the running commands, `records` the sessions
 * and jobs, `config` the settings and plugins.
 * @type {Versions}
 */
export let versions = { cursor: "", activity: "", records: "", config: "" };

/** Why the server cannot be reached, if it cannot. */
export let outage = "";

/**
 * @template T
 * @typedef {{value?: T, problem?: string}} Loaded
 */

/** @type {Map<string, Loaded<unknown> & {version?: string, loading?: boolean, used?: boolean}>} */
const answers = new Map();

let drawPage = () => {};
let frame = 0;
let tick = 0;

export function redraw() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    answers.forEach((answer) => (answer.used = false));
    drawPage();
    for (const [path, answer] of answers) {
      if (!answer.used && !answer.loading) {
        answers.delete(path);
      }
    }
  });
}

/** Returns the time in seconds, and has the page redrawn at the next one. */
export function currentSecond() {
  tick ||= setTimeout(() => {
    tick = 0;
    redraw();
  }, 1000);
  return Math.floor(Date.now() / 1000);
}

export function reloadAll() {
  answers.forEach((answer) => (answer.version = undefined));
  redraw();
}

/**
 * Returns the latest answer to a GET. If that is of another version it asks again, and redraws when it
 * knows. One call is under way at a time, so an old answer never replaces a newer one. Every answer depends
 * on the settings, which say what is masked.
 * @template T
 * @param {string} path
 * @param {...unknown} dependsOn
 * @returns {Loaded<T>}
 */
export function load(path, ...dependsOn) {
  const answer = answers.get(path) ?? {};
  const version = JSON.stringify([versions.config, dependsOn]);
  answers.set(path, Object.assign(answer, { used: true }));
  if (answer.version !== version && !answer.loading && !outage) {
    Object.assign(answer, { version, loading: true });
    void (asksSandbox.test(path) ? getInTurn(path) : call("GET", path))
      .then((value) => Object.assign(answer, { value, problem: undefined }))
      .catch(async (error) => {
        if (error instanceof Disconnected) {
          await sleep(retryMilliseconds);
          answer.version = undefined;
        } else {
          Object.assign(answer, { value: undefined, problem: messageOf(error) });
        }
      })
      .finally(() => {
        answer.loading = false;
        redraw();
      });
  }
  return /** @type {Loaded<T>} */ (answer);
}

/** These calls take as long as a sandbox or a vendor does. */
const asksSandbox = /^jobs$|\/(health|tail|screen)$/;

/** A browser opens six connections to a server. Two are watches, and one must stay free for the person's actions. */
let freeTurns = 3;

/** @type {((value?: unknown) => void)[]} */
const inLine = [];

/** @param {string} path */
async function getInTurn(path) {
  if (--freeTurns < 0) {
    await new Promise((go) => inLine.push(go));
  }
  try {
    return await call("GET", path);
  } finally {
    freeTurns++;
    inLine.shift()?.();
  }
}

/** @param {number} milliseconds */
export const sleep = (milliseconds = retryMilliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

/**
 * Draws the page, and again after each change on the server. It rests while the tab is hidden.
 * @param {() => void} draw
 */
export async function watch(draw) {
  drawPage = draw;
  for (;;) {
    if (document.hidden) {
      await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
    }
    const before = [versions.cursor, outage].join();
    try {
      const path = withQuery("watch", { since: !outage && versions.cursor, timeout: watchSeconds });
      versions = await call("GET", path, undefined, 2 * watchSeconds);
      if (outage) {
        reloadAll();
      }
      outage = "";
    } catch (error) {
      outage = messageOf(error);
    }
    if (before !== [versions.cursor, outage].join()) {
      redraw();
    }
    await sleep(outage ? retryMilliseconds : restMilliseconds);
  }
}
