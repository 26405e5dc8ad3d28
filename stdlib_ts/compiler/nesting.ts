// Finds the other workflows that a script runs, and the holes that it leaves.

import type * as ts from "typescript/ast";
import { isFilled } from "./schemas.ts";
import type { Script } from "./script.ts";
import { valuesOf, type Call } from "./uses.ts";

/** With neither a `name` nor a `path`, the script chooses as it runs. */
export interface Inner { name?: string; path?: string; line: number; column: number; file: string }

export function inner(script: Script, call: ts.CallExpression, which: Pick<Inner, "name" | "path">): Inner {
  return { ...which, ...script.position(call.arguments[0] ?? call) };
}

export function findWorkflows(script: Script, calls: Call[]): Inner[] {
  return calls.flatMap(({ name, node }) => {
    if (name !== "workflow" || !node.arguments.length) return [];
    const names = valuesOf(script.checker, node.arguments[0]);
    const fix = "Write a string literal, or a value whose type is a union of them.";
    if (!names) script.error(9003, node.arguments[0], `A workflow's name must be known before the run, so that it can be checked and approved. ${fix}`);
    return (names ?? []).map((one) => inner(script, node, { name: one }));
  });
}

/** `[site, line, column, fixed]` for each open hole: where its body would go, and 1 if it has only one name. */
export function findHoles(script: Script, sites: Call[]): number[][] {
  return sites.flatMap(({ name, node }, site) => {
    if (name !== "hole" || !node.arguments.length || isFilled(script.checker, node)) return [];
    const fixed = valuesOf(script.checker, node.arguments[0])?.length === 1;
    return [[site, ...script.sourceOf(node).position(node.arguments.slice(0, 2).at(-1)!.end), Number(fixed)]];
  });
}
