import assert from "node:assert/strict";
import { APIError, Sandbox } from "@vercel/sandbox";
import { projectId, teamId, token, url } from "./fake.ts";

// The client has no setting for its address, so every request is turned to the fake.
const access = {
	token,
	teamId,
	projectId,
	fetch: (input: string | URL | Request, init?: RequestInit) => {
		const { pathname, search } = new URL(String(input));
		return fetch(url + pathname + search, { method: init?.method, headers: init?.headers, body: init?.body } as RequestInit);
	},
};
const status = (code: number) => (error: unknown) => error instanceof APIError && error.response.status === code;

await assert.rejects(Sandbox.get({ ...access, name: "box", token: "wrong" }), status(401));
await assert.rejects(Sandbox.get({ ...access, name: "box" }), status(404));
assert.deepEqual((await Sandbox.list({ ...access, limit: 1 })).sandboxes, []);

const order = { ...access, name: "box", image: "vercel/sandbox/node:24", timeout: 660_000, resources: { vcpus: 2 } };
const box = await Sandbox.create({ ...order, keepLastSnapshots: { count: 1 } });
assert.deepEqual([box.persistent, box.vcpus, box.timeout], [true, 2, 660_000]);

// The fake breaks the first stream, which the client mends from the logs.
const broken = await box.runCommand("sh", ["-c", "echo >>~/runs; echo first; sleep 0.2; seq 1000; exit 3"]);
assert.deepEqual([broken.exitCode, (await broken.stdout()).split("\n").length], [3, 1002]);

const ran = await box.runCommand("sh", ["-c", "wc -l <~/runs; echo oops >&2"]);
assert.deepEqual([ran.exitCode, await ran.stdout(), await ran.stderr()], [0, "1\n", "oops\n"]);
assert.equal((await box.runCommand({ cmd: "sleep", args: ["60"], timeoutMs: 200 })).exitCode, 137);

await box.extendTimeout(60_000);
assert.equal(box.currentSession().timeout, 720_000);
await box.update({ resources: { vcpus: 4 } });

const first = box.currentSession().sessionId;
await box.stop();
await assert.rejects(Sandbox.get({ ...access, name: "box", resume: true }), status(422));
assert.equal(await (await box.runCommand("sh", ["-c", "ls ~"])).stdout(), "runs\n");
assert.notEqual(box.currentSession().sessionId, first);
assert.equal(box.currentSession().vcpus, 4);
await box.delete({ deleteOrphanSnapshots: true });

// With no snapshot to resume from, the client deletes the sandbox and makes it again.
await (await Sandbox.create({ ...order, persistent: false })).stop();
const again = await Sandbox.getOrCreate({ ...order, resume: true });
assert.equal(again.persistent, true);
await again.delete();
