// Holds a script to its form, the body of one function, and gathers the nodes that later passes ask about.

import * as ts from "typescript/ast";
import { SyntaxKind } from "typescript/ast";
import { walk, type Script, type Source } from "./script.ts";

export interface Tree {
  calls: ts.CallExpression[];
  /** Expressions and bindings that might stand for a part of the script API. Only their types can say. */
  mentions: ts.Node[];
}

const NO_IMPORT =
  'Only a workflow in TypeScript can import, and only at its top level, as in `import { x } from "./x.ts"`. ' +
  "Its API is global. Use `world.run` to run a program that needs libraries.";
const NO_EXPORT =
  "A script cannot export, apart from `export default async function () {...}` as its last statement. " +
  "Remove `export`, and hand back the result with `return`.";
const ONLY_META = "A workflow of Claude Code's exports only `meta`. Write its code at the top level, and end with `return`.";

/** The body of the wrapper, unless the script's text closes it early. */
export function bodyOf(script: Script, file: ts.SourceFile): ts.Block | undefined {
  const [body, source] = [file.statements.find(ts.isFunctionDeclaration)!.body!, script.sourceOf(file)];
  if (body.end > source.shift + source.body.length) return body;
  if (file.text[body.end - 1] !== "}") return body; // the parser gave up there, and its own error says why
  script.error(9001, [source, body.end - 1], "This `}` closes the script's body. Remove it, or add the `{` that it should match.");
  return undefined;
}

/** Each root is the script's body, or a whole file that it imports. */
export function survey(script: Script, roots: ts.Node[], apiWords: ReadonlySet<string>): Tree {
  const tree: Tree = { calls: [], mentions: [] };
  for (const root of roots) gather(script, root, apiWords, tree);
  return tree;
}

function gather(script: Script, root: ts.Node, apiWords: ReadonlySet<string>, tree: Tree): void {
  const source = script.sourceOf(root);
  const isPlain = source.path.endsWith(".js");
  walk(root, (node) => {
    switch (node.kind) {
      case SyntaxKind.Identifier: {
        const text = spelling(source, node as ts.Identifier);
        if (text.startsWith("__ff")) script.error(9001, node, `Names that begin with __ff are reserved. Rename ${text}.`);
        if (!apiWords.has(text)) return false;
        const { parent } = node;
        if (ts.isPropertyAccessExpression(parent) && parent.name === node) tree.mentions.push(parent);
        else if (isValue(node)) tree.mentions.push(node);
        return false;
      }
      case SyntaxKind.StringLiteral:
      case SyntaxKind.NumericLiteral:
        return false;
      case SyntaxKind.ElementAccessExpression:
        tree.mentions.push(node);
        return;
      case SyntaxKind.BindingElement:
        if (node.parent.kind === SyntaxKind.ObjectBindingPattern) tree.mentions.push(node);
        return;
      case SyntaxKind.CallExpression:
        tree.calls.push(node as ts.CallExpression);
        return;
      case SyntaxKind.MetaProperty:
        if ((node as ts.MetaProperty).keywordToken === SyntaxKind.ImportKeyword) script.error(9001, node, NO_IMPORT);
        return false;
      case SyntaxKind.ImportDeclaration:
        if (!ts.isSourceFile(node.parent)) script.error(9001, node, NO_IMPORT);
        return false;
      case SyntaxKind.ImportKeyword: // Claude Code lets a script start with one, and some catch its failure.
        script[isPlain ? "warn" : "error"](9001, node, NO_IMPORT);
        return false;
      case SyntaxKind.ImportEqualsDeclaration:
      case SyntaxKind.ImportType:
        script.error(9001, node, NO_IMPORT);
        return false;
      case SyntaxKind.ExportDeclaration:
      case SyntaxKind.ExportAssignment:
      case SyntaxKind.NamespaceExportDeclaration:
      case SyntaxKind.ExportKeyword:
        if (!source.name) script.error(9001, node, isPlain ? ONLY_META : NO_EXPORT);
        return Boolean(source.name) && node.kind === SyntaxKind.ExportAssignment;
    }
  });
}

/** Cutting a name from the source is several times quicker than having the tree decode it. */
function spelling(source: Source, node: ts.Identifier): string {
  const written = source.body.slice(node.pos - source.shift, node.end - source.shift).trimStart();
  // A comment, an escape or a space that only TypeScript knows (U+0085, U+200B) may have come with it.
  return written[0] > "z" || written[0] === "/" || written.includes("\\") ? node.text : written;
}

/** Whether an identifier reads a variable, rather than naming a declaration, a property, a label or a type. */
function isValue(node: ts.Node): boolean {
  const parent = node.parent as ts.Node & { name?: ts.Node; propertyName?: ts.Node; label?: ts.Node };
  switch (parent.kind) {
    case SyntaxKind.ShorthandPropertyAssignment:
      return true;
    case SyntaxKind.TypeQuery:
    case SyntaxKind.TypeReference:
    case SyntaxKind.TypePredicate:
    case SyntaxKind.QualifiedName:
      return false;
    default:
      return parent.name !== node && parent.propertyName !== node && parent.label !== node;
  }
}
