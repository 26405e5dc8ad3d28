// Works out what a script must be allowed to do, and the outline that its user sees before approving it.

import * as ts from "typescript/ast";
import { TypeFlags } from "typescript/sync";
import type { Checker, Type } from "typescript/sync";
import { unwrapped, type Script } from "./script.ts";
import { literals, members, valueOf, valuesOf, type Call, type Uses } from "./uses.ts";
import { setupCommands } from "./worktree-options.ts";

const TOOLS = ["none", "readonly", "full"] as const;
const [NONE, READONLY, FULL] = [0, 1, 2];

export interface Needs { commands: string[]; writes: boolean; worktrees: boolean; tools: (typeof TOOLS)[number] }

/** Those of the functions on offer that the script itself may call. */
export function findFunctions({ calls, escapes }: Uses, offered: string[]): string[] {
  const reached = new Set([...calls, ...escapes].map(({ name }) => name));
  return offered.filter((name) => reached.has("host") || reached.has(`host.${name}`));
}

export function findNeeds(script: Script, uses: Uses): Needs {
  const called = new Set(uses.calls.map((call) => call.name));
  const escaped = new Set(uses.escapes.map((mention) => mention.name));
  const reaches = (name: string) => called.has(name) || escaped.has(name);
  let tools = reaches("verify.critic") ? READONLY : NONE;
  if (["agent", "verify", "verify.loop"].some((name) => escaped.has(name))) tools = FULL;
  for (const call of uses.calls) {
    if (tools < FULL && startsAgent(call)) tools = Math.max(tools, toolsOf(script.checker, call));
  }
  return {
    commands: [...new Set(uses.calls.flatMap((call) => commandsOf(script, call)))].sort(),
    writes: reaches("files.write") || reaches("files.remove") || escaped.has("files"),
    worktrees: reaches("worktree"),
    tools: TOOLS[tools],
  };
}

export function startsAgent(call: Call): boolean {
  return call.name === "agent" || call.name === "verify.loop";
}

function commandsOf(script: Script, { name, node }: Call): string[] {
  if (name === "worktree") return setupCommands(script, node);
  if ((name !== "world.run" && name !== "verify.command") || !node.arguments.length) return [];
  const commands = valuesOf(script.checker, node.arguments[0]);
  const spaced = commands?.find((command) => /\s/.test(command));
  if (spaced !== undefined) script.warn(9022, node.arguments[0], unsplit(name, spaced));
  if (commands) return commands;
  script.error(
    9003,
    node.arguments[0],
    `The command of ${name} must be known before the run, so that it can be approved. Write a string literal, or a ` +
      'value whose type is a union of them ("npm" | "pnpm"), and put whatever varies in the argument list.',
  );
  return [];
}

function unsplit(name: string, command: string): string {
  const [program, ...words] = command.trim().split(/\s+/);
  const quote = (text: string) => JSON.stringify(text);
  const needsShell = /[|&;<>$*"'`\n]/.test(command.trim()) || program.includes("=");
  const fixed = needsShell ? `"sh", ["-c", ${quote(command)}]` : `${quote(program)}, [${words.map(quote).join(", ")}]`;
  const example = command.length > 200 ? '"npm", ["test"]' : fixed;
  return `This command has whitespace, but no shell splits it: all of it is taken as a program's name. Write \`${name}(${example})\`.`;
}

function toolsOf(checker: Checker, { name, node }: Call): number {
  if (node.arguments.length < 2 || node.arguments.some(ts.isSpreadElement)) return FULL;
  let types = members(checker.getTypeAtLocation(node.arguments[1]));
  for (const property of name === "agent" ? ["tools"] : ["persona", "tools"]) {
    const inner: Type[] = [];
    for (const type of types) {
      const symbol = type.flags & TypeFlags.StructuredType ? checker.getPropertyOfType(type, property) : undefined;
      if (!symbol) return FULL;
      inner.push(...members(checker.getTypeOfSymbol(symbol)));
    }
    types = inner;
  }
  const allowed = types.flatMap((type) => literals(checker, type) ?? ["full"]);
  return allowed.every((tools) => tools === "none") ? NONE : allowed.includes("full") ? FULL : READONLY;
}

/** The first arguments of these calls as the user would read them, each one time. */
export function outline(checker: Checker, calls: Call[]): string[] {
  return [...new Set(calls.map(({ node }) => (node.arguments.length ? sketch(checker, node.arguments[0]) : "(unnamed)")))];
}

export function sketch(checker: Checker, written: ts.Node, depth = 0): string {
  const node = unwrapped(written);
  if (ts.isTemplateExpression(node) && depth < 16) {
    const spans = node.templateSpans.map((span) => sketch(checker, span.expression, depth + 1) + span.literal.text);
    return node.head.text + spans.join("");
  }
  if (ts.isBinaryExpression(node) && node.operatorToken.kind === ts.SyntaxKind.PlusToken && depth < 16) {
    const text = sketch(checker, node.left, depth + 1) + sketch(checker, node.right, depth + 1);
    return text.replaceAll("${…}${…}", () => "${…}");
  }
  if (!depth && ts.isIdentifier(node) && node.text === "undefined") return "(unnamed)";
  return valueOf(checker, node) ?? "${…}";
}
