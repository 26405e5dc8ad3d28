// The rules on agents' names, which are unique in a run: a fixed name that is written twice, or that a loop repeats.

import * as ts from "typescript/ast";
import { SyntaxKind } from "typescript/ast";
import { isStored, walk, wrapped, type Script } from "./script.ts";
import { valueOf, type Call } from "./uses.ts";

// Each use is compared with this many earlier ones, to keep a script with thousands of them linear.
const COMPARED = 16;
const ARRAY_METHODS = new Set(
  "map flatMap forEach filter reduce reduceRight some every find findIndex findLast findLastIndex from fromAsync".split(" "),
);
const EXITS = new Set([SyntaxKind.ReturnStatement, SyntaxKind.ThrowStatement, SyntaxKind.BreakStatement, SyntaxKind.ContinueStatement]);
const SHORT_CIRCUITS = new Set([
  SyntaxKind.AmpersandAmpersandToken,
  SyntaxKind.BarBarToken,
  SyntaxKind.QuestionQuestionToken,
  SyntaxKind.AmpersandAmpersandEqualsToken,
  SyntaxKind.BarBarEqualsToken,
  SyntaxKind.QuestionQuestionEqualsToken,
]);

interface Use { node: ts.Node; branches: ts.Node[] }

export function checkNames(script: Script, calls: Call[]): void {
  const seen = new Map<string, Use[]>();
  for (const { node } of calls) {
    const argument = node.arguments[0];
    const name = valueOf(script.checker, argument);
    if (!name) continue;
    const ancestors = ancestorsOf(script, node);
    const quoted = JSON.stringify(name);
    if (ancestors.some(repeats)) {
      const fix = `Put the item or the round in the name, as in \`${name}-\${i}\`, or create the agent before the loop and ask it again.`;
      script.warn(9006, argument, `The agent name ${quoted} is fixed but this may run many times, and a second use ends the run. ${fix}`);
    }
    const use = { node, branches: ancestors.filter(isBranch) };
    const earlier = seen.get(name) ?? [];
    const clash = earlier.find((other) => bothRun(other, use));
    if (earlier.length) {
      const { line, file } = script.position((clash ?? earlier[0]).node);
      const elsewhere = file === script.sourceOf(node).name ? "" : ` of ${file || "the script"}`;
      const taken = `The agent name ${quoted} is also used on line ${line}${elsewhere}`;
      const fix = "Rename one, or keep the first agent in a variable and ask it again.";
      if (clash) script.error(9005, argument, `${taken}, and a name is unique in its run. ${fix}`);
      else script.warn(9005, argument, `${taken}; the run ends if it reaches both. ${fix}`);
    }
    if (earlier.length < COMPARED) seen.set(name, [...earlier, use]);
  }
}

/** From the node up, without the function that the script itself is wrapped in. */
function ancestorsOf(script: Script, node: ts.Node): ts.Node[] {
  const ancestors: ts.Node[] = [];
  for (let at = node; at.parent; at = at.parent) ancestors.push(at);
  return script.sourceOf(node).name ? ancestors : ancestors.slice(0, -2);
}

function bothRun(first: Use, second: Use): boolean {
  const before = first.branches.filter((branch) => !second.branches.includes(branch));
  const after = second.branches.filter((branch) => !first.branches.includes(branch));
  if ((before.length && after.length) || [...before, ...after].some(isStored)) return false;
  return !before.length || !leaves(before.at(-1)!, first.node);
}

/** Whether a branch may jump away, past what follows it, once `call` has run. */
function leaves(branch: ts.Node, call: ts.Node): boolean {
  let found = false;
  walk(branch, (node) => {
    // A `break` that only ends a case leads on to whatever follows the switch.
    const endsCase = ts.isBreakStatement(node) && !node.label && node.parent.parent.kind === SyntaxKind.CaseBlock;
    found ||= EXITS.has(node.kind) && node.end >= call.end && !endsCase;
    return !found;
  });
  return found;
}

/** Whether this node may be passed over when its parent runs. */
function isBranch(node: ts.Node): boolean {
  const { parent } = node;
  if (ts.isIfStatement(parent)) return parent.expression !== node;
  if (ts.isConditionalExpression(parent)) return parent.condition !== node;
  if (ts.isBinaryExpression(parent)) return parent.right === node && SHORT_CIRCUITS.has(parent.operatorToken.kind);
  if (ts.isTryStatement(parent)) return parent.finallyBlock !== node && parent.catchClause !== undefined;
  return parent.kind === SyntaxKind.CaseBlock || isStored(node);
}

/** Whether this node may run many times when its parent runs once. */
function repeats(node: ts.Node): boolean {
  const { parent } = node;
  if (ts.isForStatement(parent)) return parent.initializer !== node;
  if (ts.isForOfStatement(parent) || ts.isForInStatement(parent)) return parent.expression !== node;
  if (ts.isWhileStatement(parent) || ts.isDoStatement(parent)) return true;
  if (!ts.isArrowFunction(node) && !ts.isFunctionExpression(node)) return false;
  const call = wrapped(node).parent;
  return ts.isCallExpression(call) && ts.isPropertyAccessExpression(call.expression) && ARRAY_METHODS.has(call.expression.name.text);
}
