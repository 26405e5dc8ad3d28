// Turns a checked script into JavaScript in which each call of the script API says where it is, and in which phase.

import * as ts from "typescript/ast";
import { SyntaxKind } from "typescript/ast";
import { isStored, Lines, type Script, type Source } from "./script.ts";
import type { Session } from "./session.ts";
import type { Call } from "./uses.ts";

/** Read by `locate` in Python. Lines and columns count from 1. */
export interface SourceMap {
  /** A source map's `mappings`, from the code to the file with our insertions. */
  mappings: string;
  /** `[line, column, length]` of each insertion, in that text. */
  inserted: number[][];
  /** `[line, column]` after each U+2028 and U+2029 there: a new line to TypeScript, but not to an editor. */
  separators: number[][];
}

const UNSTAMPED = new Set(["model", "future", "structuredClone", "Channel.send", "Channel.close"]);
const SEQUENCES = new Set([SyntaxKind.Block, SyntaxKind.SourceFile, SyntaxKind.CaseClause, SyntaxKind.DefaultClause]);

export function isSite(call: Call): boolean {
  return !UNSTAMPED.has(call.name);
}

/** Text to insert, at an offset in what the checker saw. */
export type Edit = [number, string];

/** The edits that stamp those of the sites that are in one source. With `lexical`, a phase governs the rest of its block. */
export function stamps(script: Script, source: Source, sites: Call[], lexical: boolean): Edit[] {
  const edits: Edit[] = [];
  const phases = new Map<ts.Node, { end: number; variable: string }[]>();
  const own = sites.map((call) => (script.sourceOf(call.node) === source ? call : undefined));
  own.forEach((call, site) => {
    if (!lexical || call?.name !== "phase") return;
    const statement = call.node.parent;
    if (!ts.isExpressionStatement(statement) || !SEQUENCES.has(statement.parent.kind)) return;
    const variable = `__ffp${site}`;
    edits.push([call.node.getStart(), `const ${variable} = `]);
    (phases.get(statement.parent) ?? phases.set(statement.parent, []).get(statement.parent)!).push({ end: statement.end, variable });
  });

  own.forEach((call, site) => {
    if (!call) return;
    const { name, node } = call;
    let phase: string | undefined;
    const isGoverned = phases.size > 0 && name !== "phase";
    for (let at: ts.Node = node; isGoverned && !phase && at.parent && !isStored(at); at = at.parent) {
      phase = phases.get(at.parent)?.findLast(({ end }) => end <= at.pos)?.variable;
    }
    const stamp = `...__ff.at(${site}${phase ? `, ${phase}` : ""})`;
    const last = node.arguments.at(-1);
    edits.push(last ? [last.end, `, ${stamp}`] : [node.end - 1, stamp]);
  });
  return edits;
}

export interface Lowered { code: string; sourceMap: SourceMap }

/** `closing` follows the source's last line. */
export function lower(session: Session, source: Source, edits: Edit[], closing = ""): Lowered {
  const pieces: string[] = [];
  const offsets: [number, number][] = [];
  let [taken, added] = [0, 0];
  // Destructuring an array makes an iterator, which in QuickJS costs more than all the rest of these loops.
  for (const edit of edits.sort((a, b) => a[0] - b[0])) {
    const offset = edit[0] - source.shift;
    pieces.push(source.body.slice(taken, offset), edit[1]);
    offsets.push([offset + added, edit[1].length]);
    taken = offset;
    added += edit[1].length;
  }
  const text = `${pieces.join("")}${source.body.slice(taken)}\n${closing}`;
  const lines = new Lines(text);
  const { code, mappings } = session.transpile(text, source.path);
  const sourceMap: SourceMap = {
    mappings,
    inserted: offsets.map((span) => lines.at(span[0]).concat(span[1])),
    separators: Array.from(text.matchAll(/[\u2028\u2029]/g), ({ index }) => lines.at(index + 1)),
  };
  return { code, sourceMap };
}
