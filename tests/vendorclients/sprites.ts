import assert from "node:assert/strict";
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { SpritesClient } from "@fly/sprites";
import { token, url } from "./fake.ts";

const client = new SpritesClient(token, { baseURL: url });

await assert.rejects(new SpritesClient("wrong", { baseURL: url }).getSprite("box"), { statusCode: 401 });
await assert.rejects(client.getSprite("box"), { statusCode: 404 });
await client.createSprite("box", { cpus: 2, ramMB: 4096, storageGB: 50 });
await assert.rejects(client.createSprite("box"), { statusCode: 409 });
assert.equal((await client.listSprites({ maxResults: 1 })).sprites[0]?.name, "box");

const sprite = await client.getSprite("box");
const bytes = Buffer.from(Array.from({ length: 256 }, (_, i) => i));
const command = sprite.spawn("sh", ["-c", "cat; echo oops >&2; exit 3"], { maxRunAfterDisconnect: "600s" });
await once(command, "spawn");
command.stdin.end(bytes);
const outcome = await Promise.all([command.wait(), buffer(command.stdout), buffer(command.stderr)]);
assert.deepEqual(outcome, [3, bytes, Buffer.from("oops\n")]);

const replaced = await sprite.execFile("sh", ["-c", 'echo "$A,$HOME"'], { env: { A: "b" } });
assert.equal(replaced.stdout, "b,\n");

await client.deleteSprite("box");
