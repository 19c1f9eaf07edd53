// Just enough JSON for a plugin. AssemblyScript has none of its own, and the
// assemblyscript-json package writes control characters unescaped.

/** A JSON value. One that is absent, or could not be parsed, has no text and no members. */
export class Json {
  /** A string's content, or a number or keyword as written. */
  text: string = "";
  /** An object's members, or an array's items by index. */
  members: Map<string, Json> = new Map();

  has(name: string): bool {
    return this.members.has(name);
  }

  get(name: string): Json {
    return this.has(name) ? this.members.get(name) : new Json();
  }
}

export function parse(text: string): Json {
  const parser = new Parser(text);
  const value = parser.value();
  return parser.failed ? new Json() : value;
}

/** Returns text as a JSON string. */
export function quote(text: string): string {
  const parts: string[] = [];
  let start = 0;
  for (let i = 0; i < text.length; i++) {
    const code = text.charCodeAt(i);
    if (code < 0x20 || code == QUOTE || code == BACKSLASH) {
      parts.push(text.slice(start, i));
      parts.push("\\u" + code.toString(16).padStart(4, "0"));
      start = i + 1;
    }
  }
  return `"${parts.join("")}${text.slice(start)}"`;
}

const QUOTE = 0x22;
const BACKSLASH = 0x5c;

class Parser {
  failed: bool = false;
  private at: i32 = 0;

  constructor(private source: string) {}

  value(): Json {
    const value = new Json();
    if (this.accept('"')) {
      value.text = this.restOfString();
    } else if (this.accept("{")) {
      this.members(value, "}");
    } else if (this.accept("[")) {
      this.members(value, "]");
    } else {
      const start = this.at;
      while (!",]} \t\r\n".includes(this.source.charAt(this.at))) this.at++;
      value.text = this.source.slice(start, this.at);
    }
    return value;
  }

  private members(parent: Json, end: string): void {
    if (this.accept(end)) return;
    do {
      let name = parent.members.size.toString();
      if (end == "}") {
        this.expect('"');
        name = this.restOfString();
        this.expect(":");
      }
      parent.members.set(name, this.value());
    } while (!this.failed && this.accept(","));
    this.expect(end);
  }

  private restOfString(): string {
    const source = this.source;
    const parts: string[] = [];
    for (let start = this.at; this.at < source.length;) {
      const code = source.charCodeAt(this.at++);
      if (code != QUOTE && code != BACKSLASH) continue;
      parts.push(source.slice(start, this.at - 1));
      if (code == QUOTE) return parts.join("");
      parts.push(this.escaped());
      start = this.at;
    }
    this.failed = true;
    return "";
  }

  private escaped(): string {
    const letter = this.source.charAt(this.at++);
    if (letter == "u") {
      this.at += 4;
      const digits = this.source.slice(this.at - 4, this.at);
      return String.fromCharCode(i32.parse(digits, 16));
    }
    const index = "bfnrt".indexOf(letter);
    return index < 0 ? letter : "\b\f\n\r\t".charAt(index);
  }

  private accept(token: string): bool {
    while (u32(this.source.charCodeAt(this.at)) <= 0x20) this.at++;
    if (this.source.charAt(this.at) != token) return false;
    this.at++;
    return true;
  }

  private expect(token: string): void {
    if (!this.accept(token)) this.failed = true;
  }
}
