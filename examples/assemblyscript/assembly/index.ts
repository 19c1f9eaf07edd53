// The AcmeBox backend, as in plugins-wasm/acmebox, written with Extism's own PDK.

import { Host } from "@extism/as-pdk";
import { Failure, bytes, fetch } from "./http";
import { Json, parse, quote } from "./json";

export function create(): i32 {
  const sandbox = parse(Host.inputString());
  const name = quote(sandbox.get("id").text);
  const response = fetch("POST", boxes(sandbox, ""), `{"name":${name}}`);
  const failure = response.failure;
  if (failure) return fail(failure);
  return succeed(`{"home":${quote(response.body.get("home").text)}}`);
}

export function execute(): i32 {
  const request = parse(Host.inputString());
  const sandbox = request.get("sandbox");
  const command = quote(request.get("script").text);
  const response = fetch(
    "POST",
    boxes(sandbox, `/${sandbox.get("id").text}/exec`),
    `{"command":${command},"timeout":${request.get("timeout_seconds").text}}`,
  );
  const failure = response.failure;
  if (failure) return fail(failure);
  const exitCode = response.body.get("exit_code").text;
  if (i32.parse(exitCode).toString() != exitCode) {
    const message = "the service's answer has no exit code";
    return fail(new Failure("unreachable", message));
  }
  const output = quote(response.body.get("output").text);
  return succeed(`{"exit_code":${exitCode},"output":${output}}`);
}

export function cleanup(): i32 {
  const sandbox = parse(Host.inputString());
  const path = `/${sandbox.get("id").text}?keep_files=${sandbox.get("persistent").text}`;
  const failure = fetch("DELETE", boxes(sandbox, path), "{}").failure;
  if (failure && failure.kind != "sandbox_gone") return fail(failure);
  return succeed("{}");
}

function boxes(sandbox: Json, path: string): string {
  const url = sandbox.get("settings").get("url").text;
  return `${url.endsWith("/") ? url.slice(0, -1) : url}/v1/boxes${path}`;
}

function succeed(result: string): i32 {
  return reply(`{"result":${result}}`);
}

function fail(f: Failure): i32 {
  return reply(
    `{"error":{"kind":${quote(f.kind)},"message":${quote(f.message)},"hint":${quote(f.hint)}}}`,
  );
}

/** An export returns zero even for a failure, which travels in the reply. */
function reply(json: string): i32 {
  Host.output(bytes(json)); // outputString miscounts text that is not ASCII
  return 0;
}

/** Replaces AssemblyScript's abort, which is an import that no plugin may have. */
function trap(
  _message: string | null,
  _file: string | null,
  _line: u32,
  _column: u32,
): void {
  unreachable();
}
