import assert from "node:assert/strict";
import { AuthenticationError, CommandExitError, FileNotFoundError, Sandbox, SandboxNotFoundError } from "e2b";
import { token, url } from "./fake.ts";

const access = { apiKey: token, apiUrl: url, sandboxUrl: `${url}/envd` };
const find = (metadata: Record<string, string>) =>
	Sandbox.list({ ...access, query: { metadata, state: ["running", "paused"] } }).nextItems();

await assert.rejects(Sandbox.create({ ...access, apiKey: `${token}0` }), AuthenticationError);
await assert.rejects(Sandbox.create("nothing", access), /not found/);
await assert.rejects(Sandbox.connect("nothing", access), SandboxNotFoundError);

const box = await Sandbox.create("large", {
	...access,
	timeoutMs: 660_000,
	metadata: { hermbox: "box" },
	lifecycle: { onTimeout: "pause" },
	network: { allowPublicTraffic: false },
});
assert.ok(box.trafficAccessToken);
const info = await box.getInfo();
assert.deepEqual([info.state, info.cpuCount, info.memoryMB, info.metadata], ["running", 8, 8192, { hermbox: "box" }]);
assert.deepEqual(await find({ hermbox: "another" }), []);

// The command goes on only when its first line has arrived.
const streamed = await box.commands.run("echo first; until [ -e go ]; do sleep 0.05; done; echo $A >&2", {
	envs: { A: "b" },
	onStdout: async (text) => {
		if (text.includes("first")) await box.files.write("go", "");
	},
});
assert.deepEqual([streamed.exitCode, streamed.stdout.endsWith("first\n"), streamed.stderr.endsWith("b\n")], [0, true, true]);
const exits = (code: number) => (error: unknown) => error instanceof CommandExitError && error.exitCode === code;
await assert.rejects(box.commands.run("exit 3"), exits(3));
await assert.rejects(box.commands.run("kill -KILL $$"), exits(-1));
await assert.rejects(box.commands.run("true", { cwd: "/nowhere" }), { name: "InvalidArgumentError" });

const bytes = Uint8Array.from({ length: 256 }, (_, i) => i);
await box.files.write("folder/bytes", bytes.buffer);
await assert.rejects(box.files.read("nothing"), FileNotFoundError);

assert.deepEqual([await box.pause(), await box.pause()], [true, false]);
await assert.rejects(box.commands.run("true"), /not found|not running/);
const [paused] = await find({ hermbox: "box" });
assert.deepEqual([paused?.sandboxId, paused?.state], [box.sandboxId, "paused"]);
const resumed = await Sandbox.connect(box.sandboxId, access);
assert.deepEqual(await resumed.files.read("folder/bytes", { format: "bytes" }), bytes);

assert.deepEqual([await resumed.kill(), await resumed.kill()], [true, false]);
