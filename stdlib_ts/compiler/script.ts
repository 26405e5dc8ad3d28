// A script under check: its files, positions as its author counts them, and the problems found so far.

import { SyntaxKind } from "typescript/ast";
import type { Node } from "typescript/ast";
import type { Checker } from "typescript/sync";

export interface Problem { code: number; severity: "error" | "warning"; line: number; column: number; message: string; file: string }

export class Lines {
  private readonly starts = [0];
  private latest = 0;

  constructor(text: string) {
    for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) this.starts.push(at + 1);
  }

  /** The line and column of an offset, both from 1. */
  at(offset: number): [number, number] {
    // Offsets mostly come in order, so the latest line and the next are tried first.
    const isNear = this.starts[this.latest] <= offset && offset < this.starts[this.latest + 2];
    let low = isNear ? this.latest : 0;
    for (let high = isNear ? low + 1 : this.starts.length - 1; low < high; ) {
      const middle = (low + high + 1) >> 1;
      if (this.starts[middle] <= offset) low = middle;
      else high = middle - 1;
    }
    this.latest = low;
    return [low + 1, offset - this.starts[low] + 1];
  }
}

/** The script itself, whose `name` is empty, or a file that it imports. */
export class Source {
  private readonly lines: Lines;

  /** The checker sees `body` at `shift`. From `echo` on, it sees the imports again, each at its own offset. */
  constructor(readonly name: string, readonly path: string, readonly body: string, readonly shift = 0, private readonly echo = Infinity) {
    this.lines = new Lines(body);
  }

  position(offset: number): [number, number] {
    return this.lines.at(Math.max(0, Math.min(offset - (offset < this.echo ? this.shift : this.echo), this.body.length)));
  }
}

type Spot = Node | [Source, number];

export class Script {
  readonly problems: Problem[] = [];

  /** `sources` has the script itself last. */
  constructor(readonly sources: Source[], readonly checker: Checker) {}

  get failed(): boolean {
    return this.problems.some((problem) => problem.severity === "error");
  }

  sourceOf(node: Node): Source {
    const path = this.sources.length > 1 && node.getSourceFile().fileName;
    return this.sources.find((source) => source.path === path) ?? this.sources.at(-1)!;
  }

  position(where: Spot): { line: number; column: number; file: string } {
    const [source, offset] = Array.isArray(where) ? where : [this.sourceOf(where), where.getStart()];
    const found = source.position(offset);
    return { line: found[0], column: found[1], file: source.name };
  }

  error(code: number, where: Spot, message: string): void {
    this.problems.push({ code, severity: "error", message, ...this.position(where) });
  }

  warn(code: number, where: Spot, message: string): void {
    this.problems.push({ code, severity: "warning", message, ...this.position(where) });
  }
}

/** Visits in source order, without recursion: a long chain of `+` is a very deep tree. `false` skips the children. */
export function walk(root: Node, visit: (node: Node) => boolean | void): void {
  const pending = [root];
  const children: Node[] = [];
  const keep = (child: Node) => void children.push(child);
  for (let node; (node = pending.pop()); ) {
    if (visit(node) === false) continue;
    node.forEachChild(keep);
    while (children.length) pending.push(children.pop()!);
  }
}

const WRAPPERS = new Set([
  SyntaxKind.ParenthesizedExpression,
  SyntaxKind.NonNullExpression,
  SyntaxKind.AsExpression,
  SyntaxKind.SatisfiesExpression,
  SyntaxKind.TypeAssertionExpression,
]);

/** The expression inside any parentheses and casts. */
export function unwrapped(node: Node): Node {
  while (WRAPPERS.has(node.kind)) node = (node as Node & { expression: Node }).expression;
  return node;
}

/** The expression with the parentheses and casts around it. */
export function wrapped(node: Node): Node {
  while (WRAPPERS.has(node.parent.kind)) node = node.parent;
  return node;
}

const FUNCTIONS = new Set([
  SyntaxKind.ArrowFunction,
  SyntaxKind.FunctionExpression,
  SyntaxKind.FunctionDeclaration,
  SyntaxKind.MethodDeclaration,
  SyntaxKind.GetAccessor,
  SyntaxKind.SetAccessor,
  SyntaxKind.ClassDeclaration,
  SyntaxKind.ClassExpression,
]);

/** Whether this is code kept for later, unlike a function that is called, or passed to a call, where it stands. */
export function isStored(node: Node): boolean {
  if (!FUNCTIONS.has(node.kind)) return false;
  const { kind } = wrapped(node).parent;
  return kind !== SyntaxKind.CallExpression && kind !== SyntaxKind.NewExpression;
}
