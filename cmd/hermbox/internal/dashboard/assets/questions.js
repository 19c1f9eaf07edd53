// Questions that wait for a person.

/** @import { Answer, Question } from "./types.js" */
import { act, progress } from "./actions.js";
import { call, Disconnected, messageOf } from "./api.js";
import { byId, draw, el } from "./dom.js";
import { currentSecond, outage, redraw, sleep } from "./live.js";
import { badge, code, counted, empty, note, origin, wholeText } from "./parts.js";
import { duration, secondOf } from "./time.js";

/** The server holds a watch for 20 seconds. */
const watchSeconds = 30;

/** @type {Record<Answer, {label: string, done: string}>} */
const answers = {
  once: { label: "Allow once", done: "Allowed once" },
  session: { label: "For this session", done: "Allowed for the session" },
  always: { label: "Always", done: "Allowed always" },
  deny: { label: "Deny", done: "Denied" },
};

/** @type {Record<string, string>} */
const headings = { command: "Run this command?", keys: "Type this into a job?", write: "Write this file?" };

/** @type {Question[] | undefined} Unknown while the server is not watching for this page. */
let waiting;
let problem = "";

/** @type {{question: Question, text: string, taken?: boolean} | undefined} What became of the latest answer. */
let latest;

/**
 * While this call is held, hermbox counts the dashboard as open and lets questions wait. So it goes on in a
 * hidden tab, and with no timer between calls, which a browser would slow down there.
 */
export async function watchQuestions() {
  for (;;) {
    const before = JSON.stringify([waiting, problem]);
    try {
      waiting = waiting
        ? await call("POST", "approvals/watch", { seen: waiting.map(({ id }) => id) }, watchSeconds)
        : await call("GET", "approvals", undefined, watchSeconds);
      problem = "";
    } catch (error) {
      waiting = undefined;
      problem = error instanceof Disconnected ? "" : messageOf(error);
    }
    document.title = waiting?.length ? `(${waiting.length}) ${titleOf(waiting[0])} · hermbox` : "hermbox";
    if (before !== JSON.stringify([waiting, problem])) {
      redraw();
    }
    if (!waiting) {
      await sleep();
    }
  }
}

/** @param {Question} question */
function titleOf(question) {
  const text = el("span", (question.host || question.command).slice(0, 60)).textContent;
  return `Allow ${text}${!question.host && question.command.length > 60 ? "…" : ""}?`;
}

/**
 * @param {Question} question
 * @param {Answer} answer
 */
async function send(question, answer) {
  if (latest?.taken && latest.question.id === question.id) {
    return; // it is about to leave the page
  }
  try {
    await call("POST", `approvals/${encodeURIComponent(question.id)}`, { answer });
    latest = { question, text: answers[answer].done, taken: true };
  } catch (error) {
    latest = { question, text: `Your answer was not taken (${messageOf(error)})` };
    throw error;
  }
}

/** @param {Question} question */
function card(question) {
  const id = `question:${question.id}`;
  const buttons = question.answers.map((answer) => {
    const onclick = () => act(id, () => send(question, answer));
    const attributes = { type: "button", value: answer, "aria-describedby": `${id}:text`, onclick };
    return el(`button.guarded.${answer}`, attributes, answers[answer].label);
  });
  const left = duration(secondOf(question.expires) - currentSecond());
  const heading = question.host ? ["Reach ", code(question.host), "?"] : [headings[question.kind] ?? "Allow this?"];
  const allowCommand = `hermbox approvals allow ${question.id}`;
  const elsewhere = question.cwd && question.cwd !== question.project;
  return el(
    "article.question",
    { id },
    el(
      "div.asked",
      { id: `${id}:text` },
      el("h3", ...heading),
      note(
        origin(question.session, question.project, question.backend),
        elsewhere && el("span", ", from ", code(question.cwd ?? "")),
      ),
      wholeText(question.command),
      el("p.reason", question.reason),
    ),
    question.needs_terminal && el("p", "To allow it, run ", code(allowCommand), " on a terminal."),
    el("div.buttons", ...buttons, progress(id)),
    note(`With no answer in ${left}, it is denied.`),
  );
}

/** Says what became of the latest answer, once its question has gone. */
function receipt() {
  if (!latest || waiting?.some(({ id }) => id === latest?.question.id)) {
    return [];
  }
  const subject = latest.question.host || latest.question.command;
  return [`${latest.text}: `, code(subject.length > 100 ? `${subject.slice(0, 100)}…` : subject)];
}

export function showQuestions() {
  const count = waiting?.length ?? 0;
  if (problem) {
    draw("questions", el("p.empty.bad", problem));
  } else if (count > 0) {
    draw("questions", ...(waiting ?? []).map(card));
  } else if (waiting && !outage) {
    draw("questions", empty("None. While this page is open, what an agent cannot ask you itself waits here."));
  } else {
    draw("questions", empty("Not known until hermbox serve answers."));
  }
  draw("answered", ...receipt());
  const onclick = () => byId("questions-heading").focus();
  const waits = badge(`${counted(count, "question")} waiting`, "warn");
  draw("waiting", count > 0 && el("button.plain", { type: "button", onclick }, waits));
}
