// Run by TestMCPWithTheTypeScriptClient, in a scratch user's project.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const { HERMBOX, HOME, PATH, HERMES_MANAGED_DIR } = process.env;
const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";

async function connect(t, { config = "", answer } = {}) {
  writeFileSync(`${HOME}/.hermes/config.yaml`, config);
  const client = new Client({ name: "test", version: "1" }, { capabilities: answer ? { elicitation: {} } : {} });
  if (answer) client.setRequestHandler(ElicitRequestSchema, ({ params }) => answer(params));
  const env = { HOME, PATH, HERMES_MANAGED_DIR, TERMINAL_ENV: "local", SOME_TOKEN: "canary-va1ue" };
  await client.connect(new StdioClientTransport({ command: HERMBOX, args: ["mcp"], env }));
  t.after(() => client.close());
  await client.listTools(); // from here on the client checks results against their schemas
  const call = (name, args, options) => client.callTool({ name, arguments: args }, undefined, options);
  const run = async (command, more) => (await call("terminal", { command, ...more })).structuredContent;
  return { client, call, run };
}

async function until(happened) {
  while (!(await happened())) await sleep(20);
}

function alive(pid) {
  return existsSync(`/proc/${pid}`) && !readFileSync(`/proc/${pid}/stat`, "utf8").includes(") Z ");
}

async function pidIn(file) {
  await until(() => existsSync(file) && readFileSync(file, "utf8").endsWith("\n"));
  return readFileSync(file, "utf8").trim();
}

test("a session keeps its state, and a new conversation starts in the project", async (t) => {
  const { client, run } = await connect(t);
  assert.match(client.getInstructions(), /local backend/);
  await run("cd /; export A=1");
  const result = await run("echo $A $PWD $SOME_TOKEN; cat >&2; exit 3", { stdin: "input" });
  assert.deepEqual([result.status, result.exit_code, result.stdout, result.stderr], ["ok", 3, "1 /\n", "input"]);
  assert.equal((await (await connect(t)).run("pwd")).stdout, `${process.cwd()}\n`);
});

test("a model chooses only the backends that are listed", async (t) => {
  const confined = await connect(t, { config: "terminal: {backend: jail}" });
  assert.equal((await confined.run("touch escaped", { backend: "local" })).status, "refused");
  for (const [tool, args] of [["read_file", { path: "x" }], ["write_file", { path: "escaped", content: "" }], ["deliver_media", { text: "" }]]) {
    assert.match((await confined.call(tool, { ...args, backend: "local" })).content[0].text, /not one that the user lets you choose/);
  }
  assert.ok(!existsSync("escaped"));

  const free = await connect(t, { config: "terminal: {backend: jail}\nmcp: {backends: [local]}" });
  const { job, backend } = await free.run("true", { backend: "local", background: true });
  assert.equal(backend, "local");
  assert.equal((await free.call("jobs", { action: "wait", job })).structuredContent.jobs[0].state, "exited");
  writeFileSync(`${HOME}/.hermes/config.yaml`, "terminal: {backend: jail}");
  assert.ok((await free.call("jobs", { action: "logs", job })).isError);
});

test("only the user approves", async (t) => {
  const dangerous = "rm -rf build # \x1b[2K";
  const alone = await connect(t);
  assert.equal((await alone.run(dangerous)).status, "refused");
  for (const extra of [{ approve: true }, { approved: true }, { raw: true }]) {
    assert.ok((await alone.call("terminal", { command: dangerous, ...extra })).isError);
  }

  let reply, asked;
  const answer = (params) => {
    asked = params.message;
    return reply;
  };
  const { run } = await connect(t, { answer });
  for (const [given, status] of [
    [{ action: "decline" }, "refused"],
    [{ action: "accept" }, "refused"],
    [{ action: "accept", content: { answer: "deny" } }, "refused"],
    [{ action: "accept", content: { answer: "once" } }, "ok"],
  ]) {
    reply = given;
    assert.equal((await run(dangerous)).status, status);
    assert.match(asked, /rm -rf build # \\x1b\[2K/);
  }
});

test("progress is reported, and cancelling kills the command", async (t) => {
  const { call, run } = await connect(t);
  const cancel = new AbortController();
  const running = call("terminal", { command: "sleep 300 & echo $! >cancelled; wait" }, { signal: cancel.signal, onprogress: () => cancel.abort() });
  await assert.rejects(running, /abort/i);
  const pid = await pidIn("cancelled");
  await until(() => !alive(pid));
  assert.equal((await run("echo next")).stdout, "next\n");
});

test("hanging up kills the command", async (t) => {
  const { client, run } = await connect(t);
  run("sleep 300 & echo $! >abandoned; wait").catch(() => {});
  const pid = await pidIn("abandoned");
  await client.close();
  await until(() => !alive(pid));
});

test("jobs", async (t) => {
  const { call, run } = await connect(t);
  const { job } = await run("echo started; touch started; sleep 300", { background: true });
  await until(() => existsSync("started"));
  assert.equal((await call("jobs", { action: "wait", job, timeout: 0.2 })).structuredContent.jobs[0].state, "running");
  const killed = (await call("jobs", { action: "kill", job })).structuredContent;
  assert.deepEqual([killed.jobs[0].state, killed.output], ["killed", "started\n"]);
});

test("files are masked when read, and written only where a command could", async (t) => {
  const { call } = await connect(t, { config: "tool_output: {max_bytes: 12}" });
  await call("write_file", { path: "new/notes", content: "token=canary-va1ue!" });
  assert.equal(readFileSync("new/notes", "utf8"), "token=canary-va1ue!");
  const first = (await call("read_file", { path: "new/notes" })).structuredContent;
  const second = (await call("read_file", { path: "new/notes", offset: first.next_offset })).structuredContent;
  assert.deepEqual([first.text + second.text, first.masked, second.next_offset], ["token=[REDACTED]!", true, undefined]);

  writeFileSync(`${HOME}/.bashrc`, "mine");
  symlinkSync(`${HOME}/.bashrc`, "innocent");
  for (const path of ["~/.bashrc", "innocent", "~/.hermes/config.yaml", "~/.hermes/plugins/x/x.wasm"]) {
    assert.ok((await call("write_file", { path, content: "changed" })).isError, path);
  }
  assert.equal(readFileSync(`${HOME}/.bashrc`, "utf8"), "mine");
});

test("images come back as images, and credentials do not come back", async (t) => {
  const { call } = await connect(t);
  await call("write_file", { path: "chart.png", content: PNG, base64: true });
  assert.deepEqual((await call("read_file", { path: "chart.png" })).content, [{ type: "image", mimeType: "image/png", data: PNG }]);

  mkdirSync(`${HOME}/.ssh`);
  writeFileSync(`${HOME}/.ssh/id_rsa`, "private");
  const result = await call("deliver_media", { text: `Here.\nMEDIA:${process.cwd()}/chart.png\nMEDIA:${HOME}/.ssh/id_rsa` });
  assert.deepEqual(JSON.parse(result.content[0].text).attachments.map((a) => a.status), ["delivered", "denied"]);
  assert.equal(result.structuredContent, undefined); // or some clients would drop the image
  assert.deepEqual(result.content.slice(1).map((c) => c.data), [PNG]);
  assert.ok((await call("read_file", { path: "~/.ssh/id_rsa" })).isError);
});

test("an oversized request fails, and the server lives on", async (t) => {
  const { call, run } = await connect(t);
  await assert.rejects(call("write_file", { path: "huge", content: "x".repeat(17 << 20) }), /longer than 16 MiB/);
  assert.equal((await run("ls huge 2>/dev/null; echo alive")).stdout, "alive\n");
});
