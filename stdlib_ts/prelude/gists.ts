// Why a check failed: in one line, and as the part of its output that tells.

import { oneLine, tail } from "./checks.ts";

type Verdict = verify.Verdict;

/** Of each end of an output. Searching is slow here, and counts against the script's CPU time. */
const SEARCHED_CHARACTERS = 50_000;

// The last form is an escape whose start was cut off with the start of the output.
export const uncoloured = (text: string): string => text.replace(/\x1b\[[\d;?]*[A-Za-z]|\x1b\(B|(?<=^\[the start is left out\]\n)[[\d;]+m/g, "");

/** Without the rules that a test runner draws around a line. One that is all rule becomes empty. */
const unruled = (line: string): string => line.replace(/^\s*([-=_*#!~─━═⎯])\1{2,}(?:\[\d+\/\d+\]\1*|(?=\s|$))|(?<=\s)([-=_*#!~─━═⎯])\2{2,}\s*$/g, "").trim();

/** The worst issue, and the output's last line where that adds to it. */
export function gist({ output, issues }: Verdict): string {
  const line = output.trim().split("\n").at(-1)?.trim().slice(-200).toWellFormed() ?? "";
  const adds = line && !issues.some(({ message }) => line.includes(message) || message.endsWith(line));
  return oneLine(issues[0]?.message ?? "the check did not pass", 400) + (adds ? `: ${oneLine(line, 200)}` : "");
}

/** Surest first: pytest's explanation, the line on which a test runner names a failed test, and any error. */
const SIGNS = [
  /^E {2,}\S/m,
  /^[ \t]*(not ok\b(?!.*# TODO)|(FAIL|ERROR): |FAIL |--- FAIL|● (?!Console)|[✖✘] |---- .* stdout ----)/m,
  /^[ \t]*[\w.]*(Error|Exception)\b.*:|\berror(\[\w+\]| TS\d+)?:|panicked at/m,
];

/** Where the line begins that best tells of a failure. */
function failureIn(text: string): number | undefined {
  for (const sign of SIGNS) {
    const at = text.search(sign);
    if (at >= 0) return text.lastIndexOf("\n", at) + 1;
  }
}

const lineAt = (text: string, start: number): string => text.slice(start, start + 1000).split("\n")[0] as string;

/** As `gist`, with no colours or rules. If the last line does not speak of the failure, one that does takes its place. */
function plainGist(verdict: Verdict, text: string, failure?: number): string {
  const plain = (text: string) => text.split(/[\r\n]/).map(unruled).filter(Boolean).join("\n").toWellFormed();
  const issues = verdict.issues.map((issue) => ({ ...issue, message: plain(uncoloured(issue.message)) })).filter(({ message }) => message);
  const last = plain(text.slice(-8000)).split("\n").at(-1) as string;
  const at = /fail|error/i.test(last) ? undefined : failure;
  return gist({ ...verdict, issues, output: at === undefined ? last : plain(lineAt(text, at)).slice(0, 200) });
}

/** The end of a check's output, after the part around its failure if that is earlier. `failure` counts the lines before it. */
function excerpt(text: string, length: number, at?: number): { output: string; failure?: number } {
  if (at === undefined) return { output: tail(text, length) };
  const from = at <= length / 4 ? 0 : text.indexOf("\n", at - length / 4 - 1) + 1;
  const [opening, rest] = [from ? "[the start is left out]\n" : "", text.slice(from)];
  const shown = rest.length <= 1.5 * length ? rest : `${rest.slice(0, length)}\n[more is left out]\n${rest.slice(-length / 2)}`;
  return { output: (opening + shown).toWellFormed(), failure: (opening + text.slice(from, at)).split("\n").length - 1 };
}

export function diagnose(verdict: Verdict, length: number, printed = verdict.output): ReturnType<typeof excerpt> & { why: string } {
  const isLong = printed.length > 2 * SEARCHED_CHARACTERS;
  const text = uncoloured(isLong ? `${printed.slice(0, SEARCHED_CHARACTERS)}\n[more is left out]\n${printed.slice(-SEARCHED_CHARACTERS)}` : printed);
  const failure = verdict.passed ? undefined : failureIn(text);
  return { ...excerpt(text, length, failure), why: verdict.passed ? "" : plainGist(verdict, text, failure) };
}
