// Why a check failed, in one line.

import { oneLine } from "./checks.ts";

type Verdict = verify.Verdict;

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

/** The same, with no colours or rules. */
export function plainGist(verdict: Verdict): string {
  const plain = (text: string) => uncoloured(text).split(/[\r\n]/).map(unruled).filter(Boolean).join("\n");
  const issues = verdict.issues.map((issue) => ({ ...issue, message: plain(issue.message) })).filter(({ message }) => message);
  return gist({ ...verdict, issues, output: plain(verdict.output.slice(-8000)) });
}
