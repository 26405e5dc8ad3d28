// Turns a checked script into JavaScript in which each call of the script API says where it is, and in which phase.

import * as ts from "typescript/ast";
import { SyntaxKind } from "typescript/ast";
import { isStored, Lines, type Script } from "./script.ts";
import type { Session } from "./session.ts";
import type { Call } from "./uses.ts";

/** Read by `locate` in Python. Lines and columns count from 1. */
export interface SourceMap {
  /** A source map's `mappings`, from the code's second line on, to the script with our insertions. */
  mappings: string;
  /** `[line, column, length]` of each insertion, in that text. */
  inserted: number[][];
  /** `[line, column]` after each U+2028 and U+2029 there: a new line to TypeScript, but not to an editor. */
  separators: number[][];
}

const UNSTAMPED = new Set(["model", "future", "structuredClone", "Channel.send", "Channel.close"]);
const SEQUENCES = new Set([SyntaxKind.Block, SyntaxKind.CaseClause, SyntaxKind.DefaultClause]);

export function isSite(call: Call): boolean {
  return !UNSTAMPED.has(call.name);
}

/** `opening` goes before the script's first line; `returned` is a statement whose value is the result. */
export function lower(session: Session, script: Script, sites: Call[], opening: string, returned?: ts.Node) {
  const edits: [number, string][] = [[script.shift, opening]];
  if (returned) edits.push([returned.getStart(), "return "]);

  const phases = new Map<ts.Node, { end: number; variable: string }[]>();
  sites.forEach(({ name, node }, site) => {
    const statement = node.parent;
    if (name !== "phase" || !ts.isExpressionStatement(statement) || !SEQUENCES.has(statement.parent.kind)) return;
    const variable = `__ffp${site}`;
    edits.push([node.getStart(), `const ${variable} = `]);
    (phases.get(statement.parent) ?? phases.set(statement.parent, []).get(statement.parent)!).push({ end: statement.end, variable });
  });

  sites.forEach(({ name, node }, site) => {
    let phase: string | undefined;
    const isGoverned = phases.size > 0 && name !== "phase";
    for (let at: ts.Node = node; isGoverned && !phase && !isStored(at); at = at.parent) {
      phase = phases.get(at.parent)?.findLast(({ end }) => end <= at.pos)?.variable;
    }
    const stamp = `...__ff.at(${site}${phase ? `, ${phase}` : ""})`;
    const last = node.arguments.at(-1);
    edits.push(last ? [last.end, `, ${stamp}`] : [node.end - 1, stamp]);
  });

  const pieces: string[] = [];
  const offsets: [number, number][] = [];
  let [taken, added] = [0, 0];
  // Destructuring an array makes an iterator, which in QuickJS costs more than all the rest of these loops.
  for (const edit of edits.sort((a, b) => a[0] - b[0])) {
    const offset = edit[0] - script.shift;
    pieces.push(script.body.slice(taken, offset), edit[1]);
    offsets.push([offset + added, edit[1].length]);
    taken = offset;
    added += edit[1].length;
  }
  const text = `${pieces.join("")}${script.body.slice(taken)}\n}`;
  const lines = new Lines(text);
  const { code, mappings } = session.transpile(text);
  const sourceMap: SourceMap = {
    mappings,
    inserted: offsets.map((span) => lines.at(span[0]).concat(span[1])),
    separators: Array.from(text.matchAll(/[\u2028\u2029]/g), ({ index }) => lines.at(index + 1)),
  };
  // The emitter puts its helpers, for `using` and decorators, beside the function: so both go inside another.
  return { code: `(() => { "use strict";\n${code}return __ffScript; })()`, sourceMap };
}
