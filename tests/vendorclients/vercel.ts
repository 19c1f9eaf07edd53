import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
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
const box = await Sandbox.create({ ...order, snapshotExpiration: 0, keepLastSnapshots: { count: 1, expiration: 0 } });
assert.deepEqual([box.persistent, box.vcpus, box.timeout, box.snapshotExpiration], [true, 2, 660_000, 0]);
await assert.rejects(Sandbox.create(order), status(400));

// The fake breaks the first stream, which the client mends from the logs.
const broken = await box.runCommand("sh", ["-c", "echo >>~/runs; echo first; sleep 0.2; seq 1000; exit 3"]);
assert.deepEqual([broken.exitCode, (await broken.stdout()).split("\n").length], [3, 1002]);

const ran = await box.runCommand("sh", ["-c", "wc -l <~/runs; echo oops >&2"]);
assert.deepEqual([ran.exitCode, await ran.stdout(), await ran.stderr()], [0, "1\n", "oops\n"]);
assert.equal((await box.runCommand({ cmd: "sleep", args: ["60"], timeoutMs: 200 })).exitCode, 137);

const bytes = Buffer.from(Array.from({ length: 256 }, (_, i) => i));
await box.writeFiles([{ path: "new/bytes", content: bytes }]);
assert.equal(await (await box.runCommand("base64", ["-w0", "new/bytes"])).stdout(), bytes.toString("base64"));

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

// A sandbox that is not persistent leaves no snapshot to resume from.
const throwaway = await Sandbox.create({ ...order, persistent: false });
await throwaway.stop();
await assert.rejects(Sandbox.get({ ...access, name: "box", resume: true }), status(400));
await throwaway.delete();

// When a snapshot has expired, the client deletes the sandbox and makes it again.
await (await Sandbox.create({ ...order, snapshotExpiration: 1 })).stop();
await assert.rejects(Sandbox.get({ ...access, name: "box", resume: true }), status(422));
await setTimeout(2);
const again = await Sandbox.getOrCreate({ ...order, resume: true });
assert.equal(again.snapshotExpiration, undefined);
await again.delete();
