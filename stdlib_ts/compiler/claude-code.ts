// Lowers a workflow in Claude Code's dialect. It is plain JavaScript, so spelling decides what a call is, not types.

import * as ts from "typescript/ast";
import { lower, stamps } from "./lowering.ts";
import type { Reply } from "./native.ts";
import { sketch } from "./needs.ts";
import { inner, type Inner } from "./nesting.ts";
import { COMPUTED, keyOf } from "./personas.ts";
import { checkIntl } from "./rules.ts";
import { Script, Source, unwrapped, walk } from "./script.ts";
import type { Opened, Session } from "./session.ts";
import { bodyOf, survey } from "./structure.ts";
import { passOn } from "./typescript-errors.ts";
import { valuesOf, type Call } from "./uses.ts";

const PATH = "/script.js";
const GIVEN = ["agent", "parallel", "pipeline", "phase", "log", "workflow", "args", "budget", "JSON", "setTimeout", "clearTimeout"];
const STAMPED = new Set(["agent", "parallel", "pipeline", "phase", "log", "workflow"]);
const HANDS_ON = /\bgit (?:push|merge|cherry-pick|rebase)\b|\bgh pr\b|\bbranch(?:es)?\b/i;
const APART =
  "This script speaks of branches or pushing, but an agent's worktree is a repository of its own: it has no remote, and no " +
  "other agent sees its branches or can write in it. If the work is to be handed on, drop `isolation`, or fetch it from the kept worktree.";
const OPENING = "async function __ffScript() {";

/** In `body`, the `export` of `meta` has been blanked out. */
export function compileClaudeCode(session: Session, body: string): Reply {
  return session.open({ [PATH]: `${OPENING}${body}\n}` }, (opened) => {
    const script = new Script([new Source("", PATH, body, OPENING.length)], opened.checker);
    const program = check(session, script, opened);
    return { diagnostics: script.problems, program };
  });
}

function check(session: Session, script: Script, opened: Opened): object | undefined {
  const [{ checker }, [source]] = [script, script.sources];
  const body = bodyOf(script, opened.file(PATH));
  if (!body) return;
  const tree = survey(script, [body], new Set(["Intl"]));
  if (!script.failed) passOn(script, source, opened.syntaxErrors(PATH));
  // For JavaScript these are only what would stop it from running, such as a name that is declared twice.
  if (!script.failed) passOn(script, source, opened.typeErrors(PATH));
  if (script.failed) return;
  checkIntl(script, tree.mentions);

  const calls = tree.calls.flatMap((node): Call[] => {
    const callee = unwrapped(node.expression);
    return ts.isIdentifier(callee) && STAMPED.has(callee.text) ? [{ name: callee.text, node, anchor: node }] : [];
  });
  const declaration = body.statements.find(ts.isVariableStatement)!.declarationList.declarations[0];
  const meta = declaration.initializer && unwrapped(declaration.initializer);
  const [options, named] = [optionsIn(body, meta), (name: string) => calls.filter((call) => call.name === name)];
  const text = (key: string) => sketched(valueAt(meta, key)) ?? "";
  const sketched = (node: ts.Node | undefined) => node && sketch(checker, node);
  const choices = (key: string) => [...new Set(options(key).flatMap((node) => valuesOf(checker, node) ?? [COMPUTED]))];
  const listed = valueAt(meta, "phases");
  const planned = listed && ts.isArrayLiteralExpression(listed) ? listed.elements.map((one) => valueAt(one, "title") ?? one) : [];
  const titles = planned.length ? planned : [...named("phase").flatMap(({ node }) => node.arguments.slice(0, 1)), ...options("phase")];
  if (HANDS_ON.test(source.body)) {
    for (const node of options("isolation").slice(0, 1)) script.warn(9029, node, APART);
  }
  const hasAgents = /\bagent\b/.test(source.body);
  const labels = named("agent").map(({ node }) => sketched(valueAt(node.arguments[1], "label")) ?? "(unnamed)");

  const { code, sourceMap } = lower(session, source, [[source.shift, "async function __ffScript(__ff) {"], ...stamps(script, source, calls, false)], "}");
  return {
    code: `((__ffGiven) => { "use strict"; let { ${GIVEN.join(", ")} } = __ffGiven;\n${code}return __ffScript; })`,
    sourceMap,
    sites: calls.map(({ node }) => [...source.position(node.getStart()), null]),
    schemas: [],
    needs: { worktrees: options("isolation").length > 0 || /\.isolation\b/.test(source.body), tools: hasAgents ? "full" : "none" },
    phases: [...new Set(titles.map(sketched))],
    agents: labels.length || !hasAgents ? [...new Set(labels)] : ["(unnamed)"],
    asks: calls.flatMap(({ name }, site) => (name === "agent" ? [site] : [])),
    models: choices("model"),
    usesDefault: true,
    workflows: named("workflow").flatMap(({ node }) => workflowsOf(script, node)),
    meta: { name: text("name"), description: text("description"), whenToUse: text("whenToUse") },
    agentTypes: options("agentType").flatMap((node) => (valuesOf(checker, node) ?? [COMPUTED]).map((name) => ({ name, ...script.position(node) }))),
  };
}

/** Gives, for a key, the values that it is set to anywhere but in `meta`. */
function optionsIn(body: ts.Node, meta: ts.Node | undefined): (key: string) => ts.Node[] {
  const found: [string | undefined, ts.Node][] = [];
  walk(body, (node) => {
    if (ts.isPropertyAssignment(node)) found.push([keyOf(node), node.initializer]);
    else if (ts.isShorthandPropertyAssignment(node)) found.push([keyOf(node), node.name]);
    else if (ts.isBinaryExpression(node) && node.operatorToken.kind === ts.SyntaxKind.EqualsToken && ts.isPropertyAccessExpression(node.left)) {
      found.push([node.left.name.text, node.right]);
    }
    return node !== meta;
  });
  // An object in that place is a property of a schema.
  return (key) => found.flatMap(([name, value]) => (name === key && !ts.isObjectLiteralExpression(value) ? [value] : []));
}

function valueAt(object: ts.Node | undefined, key: string): ts.Node | undefined {
  const property = object && ts.isObjectLiteralExpression(object) ? object.properties.find((one) => keyOf(one) === key) : undefined;
  return property && ts.isPropertyAssignment(property) ? property.initializer : property;
}

function workflowsOf(script: Script, call: ts.CallExpression): Inner[] {
  const path = valueAt(call.arguments[0], "scriptPath");
  const values = valuesOf(script.checker, path ?? valueAt(call.arguments[0], "name") ?? call.arguments[0]);
  return values ? values.map((value) => inner(script, call, path ? { path: value } : { name: value })) : [inner(script, call, {})];
}
