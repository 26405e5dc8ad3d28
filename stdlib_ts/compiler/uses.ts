// Finds where a script uses the script API. Types decide, never spelling: a local `files` is not ours, an alias is.

import * as ts from "typescript/ast";
import { SymbolFlags, TypeFlags } from "typescript/sync";
import type { Checker, Type } from "typescript/sync";
import { unwrapped, walk, wrapped } from "./script.ts";
import { DECLARATIONS, FUNCTIONS } from "./session.ts";
import type { Tree } from "./structure.ts";

/** `name` is as workflow.d.ts declares it: `agent`, `world.run`, `Agent.ask`, `files`; or `host.NAME`. */
export interface Call {
  name: string;
  node: ts.CallExpression;
  /** Where to point: in a chain over several lines, the method's own name. */
  anchor: ts.Node;
}
export interface Mention { name: string; node: ts.Node }
export interface Uses {
  calls: Call[];
  /** Functions and objects of the API that are handed on as values, so that what is done with them is out of sight. */
  escapes: Mention[];
  /** Every use by name, called or not. */
  mentions: Mention[];
}

/** The functions and objects that workflow.d.ts declares. */
export class Catalogue {
  readonly words = new Set<string>();
  private readonly names = new Map<number, string>();

  constructor(declarations: ts.SourceFile) {
    walk(declarations, (node) => {
      const isObject = ts.isTypeLiteralNode(node) && ts.isVariableDeclaration(node.parent);
      const isFunction = ts.isFunctionDeclaration(node) || ts.isMethodSignatureDeclaration(node);
      if (isObject || isFunction || ts.isModuleDeclaration(node)) {
        const path: string[] = [];
        for (let at: (ts.Node & { name?: ts.Node }) | undefined = node; at; at = at.parent) {
          if (at.name && ts.isIdentifier(at.name)) path.unshift(at.name.text);
        }
        this.names.set((node as unknown as { index: number }).index, path.join("."));
        this.words.add(path.at(-1)!);
      }
      return !isFunction && !ts.isPropertySignatureDeclaration(node);
    });
    for (const word of ["console", "host", "Intl"]) this.words.add(word);
  }

  nameOf(type: Type): string | undefined {
    if (type.isUnionType()) return type.getTypes().map((member) => this.nameOf(member)).find(Boolean);
    if (!(type.flags & TypeFlags.Object)) return undefined;
    const symbol = type.getSymbol();
    const declaration = symbol?.declarations[0];
    if (declaration?.path === FUNCTIONS && symbol!.flags & SymbolFlags.Method) return `host.${symbol!.name}`;
    if (declaration?.path !== DECLARATIONS) return undefined;
    return symbol!.name === "HostFunctions" ? "host" : this.names.get(declaration.index);
  }
}

export function findUses(checker: Checker, catalogue: Catalogue, tree: Tree): Uses {
  const callees = tree.calls.map((call) => unwrapped(call.expression));
  const asked = [...new Set([...callees, ...tree.mentions])];
  const types = asked.length ? checker.getTypeAtLocation(asked) : [];
  const known = new Map<Type, string | undefined>();
  const names = new Map<ts.Node, string>();
  asked.forEach((node, index) => {
    const type = types[index];
    if (!known.has(type)) known.set(type, catalogue.nameOf(type));
    const name = known.get(type);
    if (name) names.set(node, name);
  });

  const calls: Call[] = [];
  tree.calls.forEach((node, index) => {
    const callee = callees[index];
    const name = names.get(callee) ?? (isConsoleMethod(checker, callee) ? "log" : undefined);
    if (name) calls.push({ name, node, anchor: ts.isPropertyAccessExpression(callee) && isChained(callee) ? callee.name : node });
  });
  const mentions = tree.mentions.flatMap((node) => (names.has(node) ? [{ name: names.get(node)!, node }] : []));
  const called = new Set(callees);
  return { calls, mentions, escapes: mentions.filter((mention) => (OBJECTS.has(mention.name) || !called.has(mention.node)) && escapes(mention)) };
}

function isChained(callee: ts.PropertyAccessExpression): boolean {
  return !ts.isIdentifier(callee.expression);
}

// console's methods come from a mapped type, and have no declarations of their own.
function isConsoleMethod(checker: Checker, callee: ts.Node): boolean {
  if (!ts.isPropertyAccessExpression(callee)) return false;
  const owner = callee.expression;
  if (!ts.isIdentifier(owner) || owner.text !== "console") return false;
  return checker.getSymbolAtLocation(owner)?.declarations[0]?.path === DECLARATIONS;
}

const OBJECTS = new Set(["world", "files", "git", "artifact", "verify", "run", "host"]);

function escapes({ name, node }: Mention): boolean {
  const outer = wrapped(node);
  const { parent } = outer;
  if (!OBJECTS.has(name)) return !(ts.isCallExpression(parent) && parent.expression === outer);
  // A member that is picked by name is a mention of its own, unless a cast has hidden its type.
  if (outer !== node) return true;
  if (ts.isPropertyAccessExpression(parent)) return false;
  if (ts.isElementAccessExpression(parent)) return !ts.isStringLiteral(parent.argumentExpression);
  if (!ts.isVariableDeclaration(parent) || parent.type || !ts.isObjectBindingPattern(parent.name)) return true;
  return parent.name.elements.some((element) => element.dotDotDotToken);
}

/** The strings that a type allows, if it allows only known ones. */
export function literals(checker: Checker, type: Type | undefined): string[] | undefined {
  if (type && type.flags & TypeFlags.Instantiable) type = checker.getBaseConstraintOfType(type);
  if (!type) return undefined;
  if (type.flags & TypeFlags.Never) return [];
  const values: string[] = [];
  for (const member of members(type)) {
    const literal = (member.isIntersectionType() ? member.getTypes() : [member]).find((part) => part.isStringLiteralType());
    if (!literal) return undefined;
    values.push(literal.value);
  }
  return values;
}

export function members(type: Type): readonly Type[] {
  return type.isUnionType() ? type.getTypes() : [type];
}

/** The strings that an argument can be, if they are known before the run. */
export function valuesOf(checker: Checker, node: ts.Node | undefined): string[] | undefined {
  if (!node || ts.isSpreadElement(node)) return undefined;
  if (ts.isStringLiteral(node) || ts.isNoSubstitutionTemplateLiteral(node)) return [node.text];
  return literals(checker, checker.getTypeAtLocation(node));
}

export function valueOf(checker: Checker, node: ts.Node | undefined): string | undefined {
  const values = valuesOf(checker, node);
  return values?.length === 1 ? values[0] : undefined;
}
