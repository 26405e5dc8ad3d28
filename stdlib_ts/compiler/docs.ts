// Reads a declaration's doc comment into schema keywords: its text as a description, and its tags as constraints.

import type { Node } from "typescript/ast";

export type Keywords = Record<string, unknown>;

/** A type, or a tag on it, that no schema can express. */
export class Unfit extends Error {}

const TAG = /(?:^|\s)@([A-Za-z]+)(?=\s|$)/;
const BOUNDS = new Set(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]);
const COUNTS = new Set(["minLength", "maxLength", "minItems", "maxItems"]);

export function keywordsOf(declaration: Node): Keywords {
  const comment = docComment(declaration);
  if (!comment) return {};
  const [opening, ...tags] = comment.replace(/\n[ \t]*(?:\* ?)?/g, "\n").split(TAG);
  const keywords: Keywords = {};
  const prose = [opening.trim()];
  for (let index = 0; index < tags.length; index += 2) {
    const [name, text] = [tags[index], tags[index + 1].trim()];
    const [line, ...rest] = text.split("\n");
    if (BOUNDS.has(name) || COUNTS.has(name) || name === "format") {
      const [word] = text.split(/\s/, 1);
      keywords[name] = name === "format" ? word : number(name, word);
      prose.push(text.slice(word.length).trim());
    } else if (name === "pattern") {
      keywords.pattern = line.trim();
      prose.push(rest.join("\n").trim());
    } else if (name === "default") keywords.default = json(text);
    else prose.push(`@${name} ${text}`.trim());
  }
  const description = prose.filter(Boolean).join("\n").replace(/[ \t]+$/gm, "");
  return description ? { description, ...keywords } : keywords;
}

// The checker drops a comment that shares its line with the token before it, as in `{ /** Why. */ reason: string }`.
function docComment(declaration: Node): string | undefined {
  const trivia = declaration.getSourceFile().text.slice(declaration.pos, declaration.getStart());
  let found: string | undefined;
  for (const { 0: comment, index } of trivia.matchAll(/\/\/.*|\/\*[^]*?\*\//g)) {
    const trailsPrevious = !trivia.slice(0, index).includes("\n") && /^[ \t]*\n/.test(trivia.slice(index + comment.length));
    const afterMember = /[^{]/.test(declaration.getSourceFile().text[declaration.pos - 1] ?? "");
    if (comment.startsWith("/**") && !(trailsPrevious && afterMember)) found = comment.slice(3, -2);
  }
  return found;
}

function number(tag: string, word: string): number {
  const value = word ? Number(word.replace(/[.,;]$/, "").replaceAll("_", "")) : NaN;
  if (BOUNDS.has(tag) ? Number.isFinite(value) : Number.isSafeInteger(value) && value >= 0) return value;
  const wanted = BOUNDS.has(tag) ? "a number" : "a whole number, 0 or more";
  throw new Unfit(`has the tag \`@${tag} ${word}\`. Follow the tag with ${wanted}, as in \`@${tag} 1\`.`);
}

function json(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text.replace(/^(['`])(.*)\1$/, "$2");
  }
}
