// Finds what files import, parts a script's imports from its body, and joins the files' code.

import * as ts from "typescript/ast";
import { SyntaxKind } from "typescript/ast";
import type { Lowered } from "./lowering.ts";
import { Lines } from "./script.ts";
import type { Session } from "./session.ts";

export interface File {
  /** As its author knows it. The script's own is empty. */
  name: string;
  path: string;
  body: string;
  /** By what it writes in an import: the path that this leads to. */
  links: Record<string, string>;
}

export interface Import { file: string; specifier: string; line: number; column: number; typeOnly: boolean }

export interface Parted {
  /** The body of a function. It is blank where the imports were. */
  body: string;
  /** The imports alone, each at its own offset. */
  echo: string;
}

const SCANNED = "/scanned.ts";
const RETURN_OUTSIDE = 1108;
const blank = (text: string) => text.replace(/[^\n]/g, " ");

function statementsOf<T>(session: Session, text: string, use: (statements: readonly ts.Node[]) => T): T {
  const hasAny = /\b(?:import|export)\b/.test(text);
  return hasAny ? session.open({ [SCANNED]: text }, (opened) => use(opened.file(SCANNED).statements)) : use([]);
}

/** Those of its imports that have no link yet. */
export function unlinked(session: Session, { name, body, links }: File): Import[] {
  return statementsOf(session, body, (statements) => statements.flatMap((statement) => {
    const brings = ts.isImportDeclaration(statement) || (name !== "" && ts.isExportDeclaration(statement));
    const specifier = brings ? (statement as ts.ImportDeclaration).moduleSpecifier : undefined;
    if (!specifier || !ts.isStringLiteral(specifier) || Object.hasOwn(links, specifier.text)) return [];
    const [line, column] = new Lines(body).at(specifier.getStart());
    return [{ file: name, specifier: specifier.text, line, column, typeOnly: /^\w+\s+type\s+(?!from\b)/.test(statement.getText()) }];
  }));
}

/** A script's imports, and whether it has a `return` that is in no function. */
export function outlineOf(session: Session, body: string) {
  const returns = session.open({ [SCANNED]: body }, (opened) => opened.typeErrors(SCANNED).some(({ code }) => code === RETURN_OUTSIDE));
  return { imports: unlinked(session, { name: "", path: SCANNED, body, links: {} }), returns };
}

export function parted(session: Session, text: string): Parted {
  return statementsOf(session, text, (statements) => {
    let [body, echo] = ["", ""];
    for (const statement of statements.filter(ts.isImportDeclaration)) {
      const [before, own] = [text.slice(body.length, statement.getStart()), text.slice(statement.getStart(), statement.end)];
      body += `${before};${blank(own.slice(1))}`;
      echo += blank(before) + own;
    }
    body += text.slice(body.length);
    const last = statements.findLast((statement) => statement.kind !== SyntaxKind.EmptyStatement);
    const written = last ? text.slice(last.getStart(), last.end) : "";
    if (!last || !written.startsWith("export default")) return { body, echo };
    // The two openings are equally long, so nothing moves.
    return { body: `${body.slice(0, last.getStart())}${written.replace("export default", "return await (").replace(/;$/, "")})()`, echo };
  });
}

/** The script comes last, and each other file after those that it needs. `from` is the line before a file's code. */
export function joined(files: File[], lowered: Lowered[]) {
  // The emitter puts its helpers, for `using` and decorators, beside the function: so both go inside another.
  if (files.length === 1) return { code: `(() => { "use strict";\n${lowered[0].code}return __ffScript; })()`, sourceMap: lowered[0].sourceMap };
  let code = "((__ff) => __ff.link([";
  const parts = files.map(({ name, links }, index) => {
    const places = Object.entries(links).map(([specifier, path]) => [specifier, files.findIndex((file) => file.path === path)]);
    code += `[${inOneLine(places)}, async (exports, require) => { "use strict";\n`;
    const from = code.split("\n").length - 1;
    code += `${lowered[index].code}${name ? "" : "return __ffScript(__ff); "}}], `;
    return { ...lowered[index].sourceMap, file: name, from };
  });
  return { code: `${code}]))`, sourceMap: { parts } };
}

/** JSON that is one line to JavaScript too. */
export function inOneLine(value: unknown): string {
  return JSON.stringify(value).replace(/[\u2028\u2029]/g, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`);
}
