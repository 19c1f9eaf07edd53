// Jobs, each with its output or its screen.

/** @import { Loaded } from "./live.js" */
/** @import { Job } from "./types.js" */
import { actionButton, actionsDone } from "./actions.js";
import { call } from "./api.js";
import { draw, el } from "./dom.js";
import { currentSecond, load, versions } from "./live.js";
import {
  code, command, counted, disclosure, empty, isOpen, note, origin, outcome, paging, whenLoaded,
} from "./parts.js";
import { time } from "./time.js";

const endedAtFirst = 8;

/** @param {Job} job */
const idOf = (job) => `job:${job.id}`;

/** @param {Job} job */
const pathOf = (job) => `jobs/${encodeURIComponent(job.id)}`;

/** @param {Job} job */
function killButton(job) {
  return actionButton({
    id: `kill:${job.id}`,
    verb: "Kill",
    subject: job.id,
    explain: () => [
      command(job),
      el("p", "It runs in ", origin(job.session, job.workspace, job.backend), ". All that it started ends too."),
    ],
    work: () => call("POST", `${pathOf(job)}/kill`),
  });
}

/**
 * Reading a job's output runs a command in its sandbox, so this is done only while its row is open.
 * @param {Job} job
 */
function output(job) {
  /** @type {Loaded<{output?: string, skipped?: number, screen?: {text: string}}>} */
  const { value, problem } = load(
    `${pathOf(job)}/${job.tty ? "screen" : "tail"}`,
    job.state === "running" ? currentSecond() : job.state,
  );
  const text = value?.screen?.text ?? value?.output ?? "";
  const attributes = { tabindex: "0", role: "group", "aria-label": `${job.tty ? "Screen" : "Output"} of ${job.id}` };
  return [
    el(job.tty ? "pre.output.screen" : "pre.output", attributes, text),
    problem && el("p.failure", problem),
    value && !text && note("No output."),
    value?.skipped ? note("This is its end. To read all of it: ", code(`hermbox jobs logs ${job.id}`)) : null,
  ];
}

/** @param {Job} job */
function row(job) {
  const summary = [
    el(
      "div.title",
      el("strong", code(job.id)),
      origin(job.session, job.workspace, job.backend),
      time(job.started),
      outcome(job.state, job.exit_code),
    ),
    command(job),
  ];
  const contents = () => [...output(job), job.state === "running" && el("div.buttons", ...killButton(job))];
  return disclosure(idOf(job), summary, contents);
}

/** @param {Job[]} all The oldest first. */
function list(all) {
  if (all.length === 0) {
    return [empty("No jobs.")];
  }
  const { limit, more } = paging("jobs", endedAtFirst);
  const endOf = (/** @type {Job} */ job) => Date.parse(job.ended ?? job.started);
  const ended = all.filter((job) => job.state !== "running").sort((a, b) => endOf(b) - endOf(a));
  const hidden = new Set(ended.slice(limit).filter((job) => !isOpen(idOf(job))));
  const shown = all.filter((job) => !hidden.has(job)).reverse();
  return [
    ...shown.map(row),
    hidden.size > 0 && el("footer", note(`${shown.length} of ${counted(all.length, "job")}`), more),
  ];
}

export function showJobs() {
  // This asks the sandboxes which jobs have ended. It may call a vendor, so only Refresh and new settings repeat it.
  const asked = load("jobs").value !== undefined;
  draw("jobs", ...whenLoaded(load("jobs?recorded=true", versions.records, actionsDone, asked), list));
}
