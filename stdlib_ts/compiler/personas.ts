// Finds what a script's personas choose that its user should know of before a run: their models, and web search.

import * as ts from "typescript/ast";
import { TypeFlags } from "typescript/sync";
import type { Checker, Type, TypeReference } from "typescript/sync";
import { unwrapped, walk, wrapped } from "./script.ts";
import { literals, members, valuesOf, type Call } from "./uses.ts";

/** Stands for a model that only the run will tell. */
export const COMPUTED = "${…}";
export const TAKE_MODELS = new Set(["agent", "verify.loop", "verify.critic"]);
const HOLDERS = ["persona", "budget"];
const ASSIGNS = new Set([ts.SyntaxKind.EqualsToken, ts.SyntaxKind.QuestionQuestionEqualsToken, ts.SyntaxKind.BarBarEqualsToken]);
const KEYS = new Set(["system", "model", "effort", "tools", "worktree", "budget", "uses", "rubric", "files"]);

export function findChoices(checker: Checker, roots: ts.Node[], calls: Call[]): { models: string[]; searches: boolean; usesDefault: boolean } {
  const takers = new Set<ts.Node>(calls.filter(({ name }) => TAKE_MODELS.has(name)).map(({ node }) => node));
  const namers = new Set<ts.Node>(calls.filter(({ name }) => name === "model").map(({ node }) => node));
  const models = new Set<string>();
  const likely: string[] = [];
  let searches = false;
  let computed = false;
  const unread = calls.flatMap(({ name, node }) => (takers.has(node) ? unreadParts(node.arguments[name === "verify.critic" ? 0 : 1]) : []));
  const outside: (Type | undefined)[] = [];
  // Whether some persona is a value that may have this key, as is one of a list of roles.
  const mayHave = (key: string) => unread.some((part) => reaches(checker, checker.getTypeAtLocation(part), key));
  const comesFromOutside = (key: string) => mayHave(key) && outside.some((type) => reaches(checker, type, key));
  const isHandedOver = mayHave("model");

  function pin(value: ts.Node | undefined): void {
    if (!value || namers.has(unwrapped(value))) return;
    const known = namesAt(checker, value);
    known?.forEach((name) => models.add(name));
    if (known) return;
    computed ||= !(namers.size && checker.getTypeAtLocation(value)?.getSymbol()?.name === "ModelRef");
    // As in `args.model ?? "a"`, or `hard ? "a" : undefined`.
    for (const branch of branches(unwrapped(value))) pin(branch);
  }

  const usesDefault = calls.some((call) => takers.has(call.node) && namesNoModel(checker, call));
  if (!takers.size) return { models: [], searches, usesDefault };
  for (const root of roots) walk(root, (node) => {
    if (namers.has(node)) pin((node as ts.CallExpression).arguments[0]);
    else if (ts.isStringLiteral(node) && /^(\S*claude-\S+|codex:\S*|openai:\S+)$/.test(node.text)) likely.push(node.text);
    else if (ts.isBinaryExpression(node) && ASSIGNS.has(node.operatorToken.kind)) {
      const { left } = node;
      const target = ts.isPropertyAccessExpression(left) ? left.name : ts.isElementAccessExpression(left) && left.argumentExpression;
      const key = target && (ts.isIdentifier(target) || ts.isStringLiteral(target)) && target.text;
      if (key === "model") pin(node.right);
      searches ||= key === "webSearch";
    } else if (ts.isPropertyAssignment(node) || ts.isShorthandPropertyAssignment(node)) {
      const [key, value] = [keyOf(node), ts.isPropertyAssignment(node) ? node.initializer : node.name];
      searches ||= key === "webSearch" && !(ts.isNumericLiteral(value) && Number(value.text) === 0);
      if (key !== "model") return;
      if (isHandedOver || isPersona(node.parent as ts.ObjectLiteralExpression, takers)) pin(value);
      else likely.push(...(namesAt(checker, value) ?? []));
    } else if (ts.isPropertyDeclaration(node) || ts.isGetAccessorDeclaration(node)) {
      computed ||= keyOf(node) === "model";
      searches ||= keyOf(node) === "webSearch";
    } else if (unread.length && isFromOutside(node)) outside.push(checker.getTypeAtLocation(wrapped(node)));
  });
  computed ||= comesFromOutside("model");
  searches ||= comesFromOutside("webSearch");
  return { models: computed ? [...new Set([...models, ...likely]), COMPUTED] : [...models], searches, usesDefault };
}

/** Whether its persona's type leaves no room for a model. */
function namesNoModel(checker: Checker, { name, node }: Call): boolean {
  const given = node.arguments[name === "verify.critic" ? 0 : 1];
  const lacks = (type: Type | undefined, [key, ...rest]: string[]): boolean =>
    !type || members(type).every((one) => {
      if (!(one.flags & TypeFlags.StructuredType)) return !(one.flags & TypeFlags.Any);
      const property = checker.getPropertyOfType(one, key);
      return !property || (rest.length > 0 && lacks(checker.getTypeOfSymbol(property), rest));
    });
  return !given || lacks(checker.getTypeAtLocation(given), name === "verify.loop" ? ["persona", "model"] : ["model"]);
}

/** The parts of a persona that are not written out where it is given. */
function unreadParts(node: ts.Node | undefined): ts.Node[] {
  if (!node || ts.isStringLiteral(node)) return [];
  if (!ts.isObjectLiteralExpression(node)) return [node];
  return node.properties.flatMap((property) => {
    if (ts.isSpreadAssignment(property)) return unreadParts(property.expression);
    if (!HOLDERS.includes(keyOf(property) ?? "")) return [];
    return unreadParts(ts.isPropertyAssignment(property) ? property.initializer : property.name);
  });
}

/** A value whose keys the source does not show: it is cast, answered or parsed. */
function isFromOutside(node: ts.Node): boolean {
  if (ts.isAsExpression(node)) return !ts.isObjectLiteralExpression(unwrapped(node)) && !ts.isArrayLiteralExpression(unwrapped(node));
  if (ts.isAwaitExpression(node)) return ts.isCallExpression(node.expression) && Boolean(node.expression.typeArguments);
  return ts.isCallExpression(node) && ts.isPropertyAccessExpression(node.expression) && node.expression.name.text === "parse";
}

function reaches(checker: Checker, type: Type | undefined, key: string, depth = 4): boolean {
  if (!type || !depth) return false;
  return members(type).some((one) => {
    if (!(one.flags & TypeFlags.StructuredType)) return Boolean(one.flags & TypeFlags.Any);
    if (checker.getPropertyOfType(one, key)) return true;
    const inner = checker.isArrayType(one)
      ? checker.getTypeArguments(one as TypeReference)
      : [
          ...checker.getIndexInfosOfType(one).map(({ valueType }) => valueType),
          ...checker.getPropertiesOfType(one).filter(({ name }) => name !== "worktree").map((field) => checker.getTypeOfSymbol(field)),
        ];
    return inner.some((each) => reaches(checker, each, key, depth - 1));
  });
}

/** In `{ model }` the name has the property's widened type, so the variable's own is asked for. */
function namesAt(checker: Checker, value: ts.Node): string[] | undefined {
  const variable = ts.isShorthandPropertyAssignment(value.parent) && checker.getShorthandAssignmentValueSymbol(value.parent);
  return variable ? literals(checker, checker.getTypeOfSymbol(variable)) : valuesOf(checker, value);
}

export function branches(node: ts.Node): ts.Node[] {
  if (ts.isConditionalExpression(node)) return [node.whenTrue, node.whenFalse];
  const operator = ts.isBinaryExpression(node) && node.operatorToken.kind;
  const chooses = operator === ts.SyntaxKind.QuestionQuestionToken || operator === ts.SyntaxKind.BarBarToken;
  return chooses ? [(node as ts.BinaryExpression).left, (node as ts.BinaryExpression).right] : [];
}

export function keyOf(property: ts.Node & { name?: ts.Node }): string | undefined {
  const name = property.name && ts.isComputedPropertyName(property.name) ? property.name.expression : property.name;
  return name && (ts.isIdentifier(name) || ts.isStringLiteral(name)) ? name.text : undefined;
}

/** A persona can reach its call by any road, so its keys decide. Other data may well have a `model` too. */
export function isPersona(object: ts.ObjectLiteralExpression, takers: Set<ts.Node>): boolean {
  const keys = object.properties.map(keyOf);
  if (keys.includes("system") || keys.includes("tools") || keys.every((key) => !key || KEYS.has(key))) return true;
  for (let at: ts.Node | undefined = object; at; at = at.parent) if (takers.has(at)) return true;
  return false;
}
