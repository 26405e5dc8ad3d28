// The entry point. The host calls `start`, which gives it a function from a request to a reply, both as JSON text.

import { Session } from "./session.ts";
import { compileClaudeCode } from "./claude-code.ts";
import { outlineOf } from "./modules.ts";
import { Native, type Request } from "./native.ts";

function start(library: string, declarations: string): (request: string) => string {
  const session = new Session(library, declarations);
  const native = new Native(session);
  return (text) => {
    const request: Request | { claudeCode: string } | { outline: string } = JSON.parse(text);
    if ("outline" in request) return JSON.stringify({ diagnostics: [], ...outlineOf(session, request.outline) });
    return JSON.stringify("claudeCode" in request ? compileClaudeCode(session, request.claudeCode) : native.compile(request));
  };
}

Object.assign(globalThis, { start });
