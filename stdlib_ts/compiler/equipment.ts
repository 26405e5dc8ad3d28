// Finds the functions and MCP servers that a script's personas name in `uses`.

import * as ts from "typescript/ast";
import type { TypeReference } from "typescript/sync";
import { branches, isPersona, keyOf, TAKE_MODELS } from "./personas.ts";
import { unwrapped, walk, type Script } from "./script.ts";
import { literals, members, valuesOf, type Call } from "./uses.ts";

export function findEquipment(script: Script, roots: ts.Node[], calls: Call[], offered: string[]): string[] {
  const takers = new Set<ts.Node>(calls.filter(({ name }) => TAKE_MODELS.has(name)).map(({ node }) => node));
  const found = new Set<string>();
  for (const root of takers.size ? roots : []) {
    if (!script.sourceOf(root).body.includes("uses")) continue;
    walk(root, (node) => {
      if (!(ts.isPropertyAssignment(node) || ts.isShorthandPropertyAssignment(node)) || keyOf(node) !== "uses") return;
      const names = namesIn(script, ts.isPropertyAssignment(node) ? node.initializer : node.name);
      for (const name of names ?? []) if (offered.includes(name)) found.add(name);
      if (!isPersona(node.parent as ts.ObjectLiteralExpression, takers)) return;
      const unknown = names?.find((name) => !offered.includes(name));
      if (unknown !== undefined) script.error(9024, node, notOffered(unknown, offered));
      if (!names) for (const name of mentioned(roots, offered)) found.add(name);
    });
  }
  return [...found].sort();
}

function notOffered(name: string, offered: string[]): string {
  const how = name.startsWith("mcp:")
    ? `Define it under [mcp_servers.${name.slice(4)}] in your own config.toml`
    : "Functions are given with --functions FILE or `Runtime(functions=...)`";
  return `An agent cannot use ${JSON.stringify(name)}. ${how}. On offer: ${offered.join(", ") || "nothing"}.`;
}

/** For a list that is made as the script runs: all that the script spells out anywhere. */
function mentioned(roots: ts.Node[], offered: string[]): string[] {
  const names: string[] = [];
  for (const root of roots) walk(root, (node) => void (ts.isStringLiteral(node) && offered.includes(node.text) && names.push(node.text)));
  return names;
}

/** Undefined if they are not known before the run. */
function namesIn(script: Script, written: ts.Node): string[] | undefined {
  const { checker } = script;
  const node = unwrapped(written);
  let parts: (string[] | undefined)[];
  if (ts.isArrayLiteralExpression(node)) {
    parts = node.elements.map((one) => (ts.isSpreadElement(one) ? namesIn(script, one.expression) : valuesOf(checker, one)));
  } else if (branches(node).length) parts = branches(node).map((branch) => namesIn(script, branch));
  else {
    parts = members(checker.getTypeAtLocation(node)).flatMap((type) =>
      type.isTupleType() || checker.isArrayType(type) ? checker.getTypeArguments(type as TypeReference).map((item) => literals(checker, item)) : [undefined],
    );
  }
  return parts.includes(undefined) ? undefined : (parts.flat() as string[]);
}
