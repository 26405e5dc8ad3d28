// Plain and highlighted text. Both become text nodes: nothing in the app is ever set as HTML.

import bash from "highlight.js/lib/languages/bash";
import diff from "highlight.js/lib/languages/diff";
import json from "highlight.js/lib/languages/json";
import python from "highlight.js/lib/languages/python";
import typescript from "highlight.js/lib/languages/typescript";
import { createLowlight } from "lowlight";
import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { count } from "./format.ts";

const highlighter = createLowlight({ bash, diff, json, python, typescript });
highlighter.registerAlias({ typescript: ["js", "javascript"] });

const SHOWN_CHARACTERS = 20_000;
const HIGHLIGHTED_CHARACTERS = 100_000;
// Some grammars take quadratic time over one long line.
const LONG_LINE = /^.{2000}/m;

type Tree = ReturnType<typeof highlighter.highlight>["children"];

export function highlightedLines(text: string, language: string): ComponentChildren[][] {
  if (text.length > HIGHLIGHTED_CHARACTERS || !highlighter.registered(language) || LONG_LINE.test(text)) return text.split("\n").map((line) => [line]);
  const lines: ComponentChildren[][] = [[]];
  function walk(nodes: Tree, style: string): void {
    for (const node of nodes) {
      if (node.type === "element") walk(node.children, (node.properties.className as string[])[0]);
      if (node.type !== "text") continue;
      node.value.split("\n").forEach((piece, index) => {
        if (index) lines.push([]);
        if (piece) lines[lines.length - 1].push(style ? <span class={style}>{piece}</span> : piece);
      });
    }
  }
  walk(highlighter.highlight(language, text).children, "");
  return lines;
}

export function Code({ text, language = "" }: { text: string; language?: string }) {
  const [length, setLength] = useState(SHOWN_CHARACTERS);
  const content = useMemo(() => {
    const shown = text.slice(0, length).replace(/\r\n?/g, "\n").replace(/\n$/, "");
    return language && length === SHOWN_CHARACTERS ? highlightedLines(shown, language).map((line, index) => [index ? "\n" : "", line]) : shown;
  }, [text, language, length]);
  return (
    <>
      <pre class="code">{content}</pre>
      {text.length > length && <button class="more" onClick={() => setLength(length * 8)}>Show more ({count(text.length - length)} characters left)</button>}
    </>
  );
}

export const Json = ({ value }: { value: unknown }) =>
  typeof value === "string" ? <Code text={value} /> : <Code text={useMemo(() => JSON.stringify(value ?? null, null, 2), [value])} language="json" />;
