// A patch, taken apart into files and lines. Its text is one character for each byte, until a line is shown.

import { visible } from "./source.ts";

export interface Line { kind: "added" | "removed" | "same" | "hunk"; text: string; before?: number; after?: number }
export interface File { path: string; state: string; lines: Line[]; added: number; removed: number }

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const utf8 = (bytes: string): string => decoder.decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)));

/** From `a/PATH b/PATH`, where both are the same, and quoted as in C if need be. */
function pathOf(pair: string): string {
  const half = pair.slice((pair.length + 1) / 2);
  if (!half.startsWith('"')) return half.slice(2);
  const bytes = (run: string) => new TextDecoder().decode(Uint8Array.from(run.split("\\").slice(1), (octal) => parseInt(octal, 8)));
  return half.slice(3, -1).replace(/\\(["\\])|(?:\\[23]\d\d)+/g, (run, quoted?: string) => quoted ?? bytes(run));
}

export function split(patch: string): { notes: string[]; files: File[] } {
  const [notes, files]: [string[], File[]] = [[], []];
  let [before, after] = [0, 0];
  for (const line of patch.split("\n")) {
    const [file, hunk, text] = [files.at(-1), /^@@ -(\d+)\S* \+(\d+)/.exec(line), line.slice(1)];
    if (line.startsWith("diff --git ")) files.push({ path: visible(pathOf(utf8(line.slice(11)))), state: "", lines: [], added: 0, removed: 0 });
    else if (!file) notes.push(visible(utf8(line.replace(/^# ?/, ""))));
    else if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      file.lines.push({ kind: "hunk", text: line });
    } else if (!file.lines.length) {
      const state = /^(new|deleted) file |^GIT (binary) |^(new mode \d+)/.exec(line)?.slice(1).find(Boolean);
      if (state) file.state = `${file.state} ${state}`.trim();
    } else if (line[0] === "+") file.added++, file.lines.push({ kind: "added", text, after: after++ });
    else if (line[0] === "-") file.removed++, file.lines.push({ kind: "removed", text, before: before++ });
    else if (line[0] === " ") file.lines.push({ kind: "same", text, before: before++, after: after++ });
    else if (line) file.lines.push({ kind: "hunk", text: line });
  }
  return { notes: notes.filter(Boolean), files };
}

/** Text, or a `sign` that stands for something with no shape of its own. Spaces keep their width, and have a `blank` name. */
export interface Piece { text: string; sign?: true; blank?: "tab" | "space" }

function spelled(character: string): string {
  const code = (character.codePointAt(0) as number).toString(16);
  return character === "\r" ? "\\r" : (code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`);
}

/** So that no two different lines look the same. With `accents`, those that are characters of their own are spelled too. */
export function piecesOf({ kind, text }: Line, accents: boolean): Piece[] {
  const changed = kind === "added" || kind === "removed";
  const unseen = new RegExp(`((?<! ) +(?=\\r?$)|(?! )[\\p{Cc}\\p{Cf}\\p{Z}\\p{Variation_Selector}${accents ? "\\p{M}" : ""}])`, "u");
  // A line that is not UTF-8 has its other bytes spelled, since every one of them would read as the same sign.
  const decoded = utf8(text);
  const isBroken = decoded.includes("\ufffd") && !text.includes("\xef\xbf\xbd");
  return (isBroken ? text.split(/([^ -~])/) : decoded.split(unseen)).map((part, index): Piece => {
    if (index % 2 === 0) return { text: part };
    if (/^[ \t]/.test(part)) return { text: part, blank: changed ? (part === "\t" ? "tab" : "space") : undefined };
    return { text: spelled(part), sign: true };
  });
}

/** Whether lines differ in no more than how their accents are encoded. */
export function differsInAccents(lines: Line[]): boolean {
  const texts = new Set(lines.filter(({ text }) => /[\x80-\xff]/.test(text)).map(({ text }) => utf8(text)));
  return [...texts].some((text) => text.normalize() !== text && texts.has(text.normalize()));
}
