// Passes on TypeScript's own errors, with a way forward where TypeScript gives none that a script can take.

import { DiagnosticCategory } from "typescript/sync";
import type { Diagnostic } from "typescript/sync";
import type { Script, Source } from "./script.ts";

const MISSING_NAME = new Set([2304, 2503, 2552, 2580, 2581, 2582, 2583, 2584, 2591, 2592, 2593, 2867, 2868]);
const HINTS: [string[], string][] = [
  [["setTimeout", "setInterval", "setImmediate", "clearTimeout", "clearInterval"], "There are no timers: use `await sleep(ms)`."],
  [["fetch", "XMLHttpRequest", "WebSocket"], 'There is no network API: use `world.run("curl", [...])`, or ask an agent.'],
  [["require", "module", "exports", "fs"], "There is no Node: `import` a relative .ts file, use `files` and `git`, or run a program with `world.run`."],
  [["process", "Deno", "Bun"], "There is no process: take input from `args`, run programs with `world.run`, and end with `return` or `throw`."],
  [["__dirname", "__filename"], "Paths are relative to the workspace."],
  [["Buffer", "TextEncoder", "TextDecoder", "URL", "crypto", "window", "document"], "A script has ES2024 only, without Node or the DOM: use `world.run` for the rest."],
  [["performance"], "Use `Date.now()`."],
];
const NO_FUNCTION = "`host` has only the Python functions that fanfold was given, with --functions FILE or `Runtime(functions=...)`.";
const NO_RESULT = /'(\(\) => )?Promise<void>' is not assignable/;
const RETURNING = "A hole's body must `return` its value.";
const UNKNOWN_VALUE = new Set([2571, 18046]);
const NARROWING =
  "Give it a type: cast an argument, as in `(args.paths as string[])`. Show a caught error with `String(error)`, " +
  "or test it with `error instanceof WorkflowError`.";

export function passOn(script: Script, source: Source, diagnostics: readonly Diagnostic[]): void {
  for (const diagnostic of diagnostics) {
    if (diagnostic.category !== DiagnosticCategory.Error) continue;
    const { code, end } = diagnostic;
    const pos: [Source, number] = [source, diagnostic.pos];
    const name = MISSING_NAME.has(code) ? source.body.slice(diagnostic.pos - source.shift, end - source.shift) : "";
    const hint = HINTS.find(([names]) => names.includes(name))?.[1];
    if (code === 2339 && diagnostic.text.includes("'HostFunctions'")) script.error(code, pos, `${diagnostic.text} ${NO_FUNCTION}`);
    // TypeScript's own advice for these is to install types or change a tsconfig, which a script does not have.
    else if (hint) script.error(code, pos, `Cannot find name '${name}'. ${hint}`);
    else if (NO_RESULT.test(flatten(diagnostic, "")) && source.body.includes("/* fill ")) script.error(code, pos, `${flatten(diagnostic, "")}\n${RETURNING}`);
    else if (UNKNOWN_VALUE.has(code)) script.error(code, pos, `${diagnostic.text} ${NARROWING}`);
    else script.error(code, pos, flatten(diagnostic, ""));
  }
}

function flatten(diagnostic: Diagnostic, indent: string): string {
  const causes = (diagnostic.messageChain ?? []).map((cause) => flatten(cause, `${indent}  `));
  return [indent + diagnostic.text, ...causes].join("\n");
}
