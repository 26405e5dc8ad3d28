// The rules on how the script API is used: direct calls, snippets, artifact ids, commands that must not repeat,
// callbacks that nothing waits for, and what the sandbox lacks.

import * as ts from "typescript/ast";
import { SignatureKind } from "typescript/sync";
import { unwrapped, type Script } from "./script.ts";
import { LIBRARY } from "./session.ts";
import { members, valueOf, valuesOf, type Uses } from "./uses.ts";

const CALL_ONLY = new Map([
  ["Agent.ask", "(text: string) => someAgent.ask<Result>(text)"],
  ["askUser", "(question: string) => askUser<Result>(question)"],
  ["world.run", '(list: string[]) => world.run("npm", list)'],
  ["schemaOf", "() => schemaOf<Result>()"],
  ["hole", '() => hole<Result>("name")'],
  ["workflow", '(given: unknown) => workflow("name", given)'],
  ["verify.command", '(list: string[]) => verify.command("npm", list)'],
]);

export function checkDirectCalls(script: Script, uses: Uses): void {
  for (const { name, node } of uses.escapes) {
    const example = CALL_ONLY.get(name);
    if (!example) continue;
    const message = `${name.replace("Agent.", "")} can only be called, not stored or passed: each call is checked where it is written.`;
    script.error(9001, node, `${message} Wrap it in a function, such as \`${example}\`.`);
  }
}

const IN_SNIPPETS = new Set(["files", "git", "world", "host", "log", "sleep", "channel", "Channel", "future", "structuredClone"]);

export function checkSnippet(script: Script, uses: Uses): void {
  for (const { name, node } of uses.mentions) {
    if (name.includes(".") || IN_SNIPPETS.has(name)) continue; // a member is reported through its owner
    const message = `A snippet cannot use ${name}: it has files, git, world, host, log, sleep, channel and future.`;
    script.error(9001, node, `${message} Use a workflow instead.`);
  }
}

const ARTIFACT_ID = /^[A-Za-z0-9_.-]{1,64}$/;
const DASHBOARDS = new Set(["artifact.chart", "artifact.table", "artifact.metrics", "artifact.board"]);

export function checkArtifacts(script: Script, uses: Uses): void {
  const dashboards = new Set<string>();
  let allKnown = !uses.escapes.some(({ name }) => name === "artifact" || DASHBOARDS.has(name));
  const fed: [string, ts.Node][] = [];
  for (const { name, node } of uses.calls) {
    if (name !== "report" && !name.startsWith("artifact.")) continue;
    const argument = node.arguments[name === "report" ? 1 : 0];
    const ids = valuesOf(script.checker, argument);
    if (!ids && DASHBOARDS.has(name)) allKnown = false;
    for (const id of ids ?? []) {
      if (!ARTIFACT_ID.test(id)) {
        const rule = "Use 1 to 64 of A-Z, a-z, 0-9, `_`, `.` and `-`, and put other text in `title`.";
        script.error(9007, argument, `${JSON.stringify(id)} is not an artifact id. ${rule}`);
      } else if (name === "report") fed.push([id, argument]);
      else if (DASHBOARDS.has(name)) dashboards.add(id);
    }
  }
  for (const [id, argument] of allKnown ? fed : []) {
    if (dashboards.has(id)) continue;
    const declared = dashboards.size ? ` Declared: ${[...dashboards].slice(0, 32).join(", ")}.` : "";
    const fix = `Declare it first with artifact.table("${id}", ...), chart, metrics or board, or leave out report's second argument.`;
    script.error(9007, argument, `No dashboard "${id}" is declared.${declared} ${fix}`);
  }
}

// Matched against a command line. Options that take a value may stand before the verb, as in `git -C site push`.
const VERB = String.raw`(?: -\S+(?: [^-\s]\S*)?){0,4} `;
const PUBLISHING = new RegExp(
  String.raw`^(?:\S*/)?(?:${[
    `(?:git|hg|docker|podman|gem|helm)${VERB}push`,
    `(?:npm|pnpm|yarn|bun|cargo|poetry|uv|hatch|flit|lerna|deno)${VERB}publish`,
    `(?:npm|pnpm|yarn|bun|make|just|mvn|gradlew?)${VERB}(?:run )?(?:deploy|publish|release)(?::\\S+)?`,
    `(?:fly|flyctl|vercel|netlify|firebase|wrangler|serverless|sls|cdk|sam|gcloud (?:app|run|functions))${VERB}deploy`,
    `(?:kubectl|terraform|tofu)${VERB}apply`,
    `helm${VERB}(?:install|upgrade)`,
    "twine upload|pulumi up|gh release create|gh pr (?:create|merge)",
    String.raw`(?:deploy|publish)(?:\.\w+)?`,
  ].join("|")})(?: |$)`,
);
const SHELL = /^(?:\S*\/)?(?:ba|z|da)?sh (?:-\w+ )*/;

export function checkOnce(script: Script, uses: Uses): void {
  const { checker } = script;
  for (const { name, node } of uses.calls) {
    if (name !== "world.run") continue;
    const [command, list, options] = [0, 1, 2].map((index): ts.Node | undefined => node.arguments[index]);
    const array = list && unwrapped(list);
    const words = array && ts.isArrayLiteralExpression(array) ? array.elements.map((word) => wordOf(script, word)) : [];
    const lines = (valuesOf(checker, command) ?? []).flatMap((program) => {
      const line = [program, ...words].join(" ");
      return SHELL.test(line) ? line.replace(SHELL, "").split(/[;&|\n]+/) : [line];
    });
    const line = lines
      .map((each) => each.trim().replace(/^(?:npx|uvx|sudo) /, ""))
      .find((each) => PUBLISHING.test(each) && !/ --(?:dry-run|help)\b/.test(each));
    if (!line) continue;
    if (options && members(checker.getTypeAtLocation(options)).some((type) => checker.getPropertyOfType(type, "once"))) continue;
    const message = `\`${line.slice(0, 80)}\` pushes, publishes or deploys, and a resume or an amend could repeat it.`;
    script.warn(9021, node, `${message} Pass { once: "a name" } as world.run's third argument.`);
  }
}

function wordOf(script: Script, node: ts.Node): string {
  if (ts.isTemplateExpression(node)) return [node.head, ...node.templateSpans.map((span) => span.literal)].map((part) => part.text).join("…");
  return valueOf(script.checker, node) ?? "…";
}

export function checkIntl(script: Script, mentions: ts.Node[]): void {
  for (const node of mentions) {
    if (!ts.isIdentifier(node) || node.text !== "Intl" || ts.isTypeOfExpression(node.parent)) continue;
    if (script.checker.getSymbolAtLocation(node)?.declarations[0]?.path !== LIBRARY) continue;
    script.warn(9025, node, "There is no `Intl` at run time, so this throws if it is reached. Use `toFixed`, `padStart` or `toISOString`.");
  }
}

const IGNORES_PROMISES = new Set(["forEach", "filter", "some", "every", "find", "findIndex", "findLast", "findLastIndex"]);

export function checkCallbacks(script: Script, calls: ts.CallExpression[]): void {
  const { checker } = script;
  for (const call of calls) {
    const callee = unwrapped(call.expression);
    if (!ts.isPropertyAccessExpression(callee) || !IGNORES_PROMISES.has(callee.name.text) || !call.arguments.length) continue;
    const owner = checker.getTypeAtLocation(callee.expression);
    if (!members(owner).some((type) => checker.getPropertyOfType(type, "values"))) continue; // a method of the script's own
    const [signature] = checker.getSignaturesOfType(checker.getTypeAtLocation(call.arguments[0]), SignatureKind.Call);
    const result = signature && checker.getReturnTypeOfSignature(signature);
    if (!result || !members(result).some((type) => checker.getPropertyOfType(type, "then"))) continue;
    const method = callee.name.text;
    const message = method === "forEach"
      ? "forEach does not wait for an async callback, so the script can return while that work is unfinished. Write `await Promise.all(items.map(...))`, or a `for` loop."
      : `${method} does not wait for an async callback, and takes each promise for true. Await \`Promise.all(items.map(...))\` first, and use ${method} on its results.`;
    script.warn(9023, callee.name, message);
  }
}
