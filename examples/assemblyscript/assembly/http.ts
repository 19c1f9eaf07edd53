// An HTTP client over hermbox's host functions. The PDK's own is not available to a
// plugin, because it would follow redirects to any host.

import { Memory } from "@extism/as-pdk";
import { length } from "@extism/as-pdk/lib/env";
import { close, httpRequest, httpResponse, read, write } from "./imports";
import { Json, parse, quote } from "./json";

const MAX_DATA = 64 << 10;

export class Failure {
  constructor(
    public kind: string,
    public message: string,
    public hint: string = "",
  ) {}
}

export class Response {
  /** Set if the request failed, or its status is not 2xx. */
  failure: Failure | null = null;
  body: Json = new Json();
}

export function bytes(text: string): Uint8Array {
  return Uint8Array.wrap(String.UTF8.encode(text));
}

/** Sends a JSON body, and reads a JSON response. The host adds the credential. */
export function fetch(method: string, url: string, json: string): Response {
  const calls = new Calls();
  const body = bytes(json);
  const started = calls.make(
    httpRequest,
    `{"method":${quote(method)},"url":${quote(url)},"stream":true,"length":${body.length},
      "headers":{"Content-Type":"application/json"}}`,
  );
  // If the service stops listening early, its response says more than these errors.
  const upload = new Calls();
  for (let at = 0; at < body.length; at += MAX_DATA) {
    upload.make(write, handle(started, "body"), body.slice(at, at + MAX_DATA));
  }
  upload.make(close, handle(started, "body"));

  const head = calls.make(httpResponse, handle(started, "request"));
  const pieces: Uint8Array[] = [];
  while (calls.make(read, handle(head, "body")).get("eof").text == "false") {
    pieces.push(calls.data);
  }
  calls.make(close, handle(head, "body"));

  const response = new Response();
  const text = String.UTF8.decode(join(pieces).buffer);
  const status = i32.parse(head.get("status").text);
  if (calls.failure) {
    response.failure = calls.failure;
  } else if (status / 100 != 2) {
    const message = `the service answered ${status}: ${text.slice(0, 300).trim()}`;
    response.failure = new Failure(kindOf(status), message);
  } else {
    response.body = parse(text);
  }
  return response;
}

function kindOf(status: i32): string {
  if (status == 401 || status == 403) return "denied";
  if (status == 404 || status == 410) return "sandbox_gone";
  if (status == 429) return "rate_limited";
  return status >= 500 ? "unreachable" : "invalid";
}

function handle(result: Json, name: string): string {
  return `{"handle":${i32.parse(result.get(name).text)}}`;
}

function join(pieces: Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(pieces.reduce((n, p) => n + p.length, 0));
  for (let i = 0, at = 0; i < pieces.length; at += pieces[i++].length) {
    whole.set(pieces[i], at);
  }
  return whole;
}

/** A series of host calls. After the first failure the rest do nothing. */
class Calls {
  failure: Failure | null = null;
  /** The data that came with the last result. */
  data: Uint8Array = new Uint8Array(0);

  /** A block is JSON, a zero byte and raw data, in both directions. */
  make(
    hostFunction: (block: u64) => u64,
    request: string,
    data: Uint8Array = new Uint8Array(0),
  ): Json {
    if (this.failure) return new Json();
    const outgoing = join([bytes(request + "\0"), data]);
    // Memory.allocateBytes stores single bytes, which cost the host far more than words.
    const sent = Memory.allocate(outgoing.length);
    sent.store(outgoing);
    const offset = hostFunction(sent.offset);
    const received = new Memory(offset, length(offset));
    const block = received.toUint8Array();
    sent.free();
    received.free();

    const end = block.includes(0) ? block.indexOf(0) : block.length;
    const reply = parse(String.UTF8.decode(block.slice(0, end).buffer));
    this.data = block.slice(end + 1);
    if (reply.has("error")) {
      const error = reply.get("error");
      this.failure = new Failure(
        error.get("kind").text,
        error.get("message").text,
        error.get("hint").text,
      );
    }
    return reply.get("result");
  }
}
