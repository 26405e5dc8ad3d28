// Reads what must be known before a run of the options that a script gives to `worktree`.

import * as ts from "typescript/ast";
import { TypeFlags } from "typescript/sync";
import type { Checker, Type } from "typescript/sync";
import { branches, keyOf } from "./personas.ts";
import { unwrapped, type Script } from "./script.ts";
import { literals, members, valuesOf, type Uses } from "./uses.ts";

/** One thing that an option may be: an array that is written out, or any value of a type. */
type Choice = { written: ts.ArrayLiteralExpression } | { type: Type };

/** The programs that a call's `setup` may start. */
export function setupCommands(script: Script, call: ts.CallExpression): string[] {
  const { checker } = script;
  return choices(checker, call, "setup").flatMap((choice) => {
    if ("type" in choice && choice.type.flags & (TypeFlags.StringLike | TypeFlags.Any)) return ["sh"];
    const first = "type" in choice && checker.getPropertyOfType(choice.type, "0");
    const names = "written" in choice ? valuesOf(checker, choice.written.elements[0]) : first && literals(checker, checker.getTypeOfSymbol(first));
    if (names) return names;
    script.error(
      9003,
      call.arguments[1],
      "The program of a worktree's `setup` must be known before the run, so that it can be approved. Write the array " +
        'in the call, as in `{ setup: ["npm", "ci"] }`, or declare it `as const`, or give a shell line as a string.',
    );
    return [];
  });
}

/** Whether the script gives some worktree a `link`. Null if only the run will tell. */
export function findLinks(checker: Checker, { calls }: Uses): boolean | null {
  const links = calls.filter(({ name }) => name === "worktree").map(({ node }) => choices(checker, node, "link"));
  const elements = (choice: Choice) => ("written" in choice ? choice.written.elements : undefined);
  const isSure = (choice: Choice) => elements(choice)?.some((element) => !ts.isSpreadElement(element));
  if (links.some((each) => each.length && each.every(isSure))) return true;
  return links.flat().some((choice) => elements(choice)?.length !== 0) ? null : false;
}

function choices(checker: Checker, call: ts.CallExpression, key: string): Choice[] {
  const given = call.arguments[1] && unwrapped(call.arguments[1]);
  if (!given) return [];
  const ofType = (type: Type | undefined): Choice[] =>
    (type ? members(type) : []).filter((one) => !(one.flags & (TypeFlags.Undefined | TypeFlags.Null))).map((one) => ({ type: one }));
  const ofValue = (node: ts.Node): Choice[] => {
    if (ts.isArrayLiteralExpression(node)) return [{ written: node }];
    const ways = branches(node);
    return ways.length ? ways.map(unwrapped).flatMap(ofValue) : ofType(checker.getTypeAtLocation(node));
  };
  const written = ts.isObjectLiteralExpression(given) && given.properties.find((property) => keyOf(property) === key);
  if (written && ts.isPropertyAssignment(written)) return ofValue(unwrapped(written.initializer));
  return ofType(checker.getTypeAtLocation(given)).flatMap((options) => {
    const type = "type" in options && options.type.flags & TypeFlags.StructuredType ? options.type : undefined;
    const property = type && checker.getPropertyOfType(type, key);
    return property ? ofType(checker.getTypeOfSymbol(property)) : [];
  });
}
