import assert from "node:assert/strict";
import { Daytona } from "@daytona/sdk";
import { token, url } from "./fake.ts";

const connect = (apiKey: string) => new Daytona({ apiKey, apiUrl: `${url}/api`, target: "eu", useDeprecatedPolling: true });
const daytona = connect(token);
const order = { name: "box", image: "debian:13", resources: { cpu: 2, memory: 4, disk: 5 }, autoStopInterval: 6 };

await assert.rejects(connect("wrong").get("box"), { statusCode: 401 });
await assert.rejects(daytona.get("box"), { statusCode: 404 });
await assert.rejects(daytona.create({ ...order, resources: { disk: 50 } }), { statusCode: 400, message: /Disk/ });
await daytona.create({ ...order, labels: { made: "here" } });
await assert.rejects(daytona.create(order), { statusCode: 409 });

const box = await daytona.get("box");
assert.deepEqual(
	[box.state, box.target, box.cpu, box.memory, box.disk, box.autoStopInterval, box.autoDeleteInterval, box.labels.made],
	["started", "eu", 2, 4, 5, 6, -1, "here"],
);
assert.equal(box.buildInfo?.dockerfileContent, "FROM debian:13\n");

const ran = await box.process.executeCommand('echo "$HOME"; echo oops >&2; touch file; exit 3');
assert.deepEqual([ran.exitCode, ran.result], [3, `${await box.getUserHomeDir()}\noops\n`]);
await assert.rejects(box.process.executeCommand("sleep 60", undefined, undefined, 1), { statusCode: 408 });

const bytes = Buffer.from(Array.from({ length: 256 }, (_, i) => i));
await box.fs.uploadFile(bytes, `${await box.getUserHomeDir()}/file`);
assert.equal((await box.process.executeCommand("base64 -w0 file")).result, bytes.toString("base64"));
await assert.rejects(box.recover(), { statusCode: 400 });

await box.stop();
await assert.rejects(box.process.executeCommand("true"), { statusCode: 400 });
await box.resize({ cpu: 4 });
await box.setAutostopInterval(30);
await box.start();
await box.refreshData();
assert.deepEqual([box.cpu, box.autoStopInterval, (await box.process.executeCommand("ls")).result], [4, 30, "file\n"]);

for await (const listed of daytona.list({ limit: 1 })) assert.fail(`the list should lag, but has ${listed.name}`);
await box.delete();
await assert.rejects(box.process.executeCommand("true"), { statusCode: 401 });

const throwaway = await daytona.create({ ...order, ephemeral: true });
await throwaway.stop();
await assert.rejects(daytona.get("box"), { statusCode: 404 });
