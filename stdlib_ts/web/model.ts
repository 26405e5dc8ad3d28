// The data that runtime/fanfold/views/page.py sends, and how a reply is folded into what the page already has.

export interface Usage { inputTokens: number; outputTokens: number; cacheReadTokens: number; cacheWriteTokens: number; costUsd: number | null }
export interface Problem { code: string | number; message: string; line?: number | null; file?: string; excerpt?: string; severity?: string }

export type Stretch = [start: number, end: number];

export interface Outline {
  runId: string;
  name: string | null;
  workspace: string | null;
  amendedFrom: string | null;
  dryRun: boolean;
  status: "running" | "completed" | "errored" | "stopped";
  stopReason: string | null;
  /** The stop's reason, as it now stands. */
  cause: string | null;
  message: string | null;
  error: Problem | null;
  startedAt: number;
  stoppedAt: number | null;
  pausedSeconds: number;
  usage: Usage;
  waitingQuestions: number;
  failedVerifications: number;
  failedCalls: number;
  uncheckedCalls: number;
}

export interface Run extends Outline {
  description: string | null;
  settings: { model?: string; max_cost_usd?: number };
  resumable: boolean;
  /** Commands, any one of which gets it past its stop. */
  waysOn: string[];
  pauses: Stretch[];
  phase: string | null;
  knownCostUsd: number;
  savedUsd: number | null;
  reports: number;
}

export interface Call {
  n: number;
  id: string;
  kind: string;
  name: string;
  state: "waiting" | "running" | "done" | "failed" | "cancelled";
  /** Whether it is cancelled only until a resume. */
  paused?: true;
  asking?: true;
  phase?: string;
  line?: number;
  file?: string;
  made: number;
  began?: number;
  ended?: number;
  /** When it worked before a stop or a question held it up. */
  earlier?: Stretch[];
  error?: string;
  exitCode?: number;
  /** The run where a reused call ran. */
  from?: string;
  unchecked?: true;
  doubt?: string;
  rechecked?: true;
  reason?: string;
  activity?: string;
  /** Absent if it used no tokens, and null if their price is unknown. */
  cost?: number | null;
}

export interface Step {
  role: "script" | "fanfold" | "agent" | "thinking" | "tool";
  text: string | null;
  name?: string;
  input?: unknown;
  error?: boolean;
  rejected?: boolean;
  exitCode?: number;
  image?: { media_type: string; data: string };
}

export interface Detail { state: string; error: Problem | null; usage: Usage; args: Record<string, unknown>; value: unknown; draft: unknown; steps: Step[] }
export interface Field { field: string; label?: string; unit?: string }
export interface Version { version: number; contentType: string; bytes: number; path: string | null; time: number }

export interface Artifact {
  id: string;
  kind: "markdown" | "file" | "chart" | "table" | "metrics" | "board";
  title: string;
  description: string;
  primary: boolean;
  spec: { type?: "line" | "bar" | "scatter"; scale?: string; baseline?: Field; key?: string; cardTitle?: string; columns?: unknown[]; detail?: Field[] };
  /** What each row of a dashboard holds. */
  fields: Field[];
  versions: Version[];
  /** What a chart cannot draw, and why. */
  omissions: string[];
}

export interface Attempt { attempt: number; passed: boolean; score: number; issues: { severity: string; message: string }[]; output: string; failure?: number }
export interface Verification { name: string; passed: boolean; passedLater: boolean; red: boolean; stopReason: string | null; summary: string; attempts: Attempt[] }
export interface Schema { type?: unknown; enum?: unknown[]; const?: unknown; anyOf?: Schema[] }
/** `schema` is still JSON, so that a choice is sent back exactly as it is and not as it is shown. */
export interface Question { id: string; question: string; schema: string; agent: string | null }
export type Row = unknown[];

interface Parts {
  run: Run;
  result: { value: unknown; publishedAs: string | null };
  args: Record<string, unknown>;
  source: string;
  /** The other files of its program: each a name and a text. */
  files: [string, string][];
  diagnostics: Problem[];
  notices: string[];
  forecast: { covered: boolean; message: string } | null;
  phases: { name: string; rounds: number }[];
  artifacts: Artifact[];
  verifications: Verification[];
  worktrees: { name: string; path: string; key: string }[];
  amends: { runId: string; dryRun: boolean }[];
  questions: Question[];
  waits: { model: string; until: number; why: string }[];
}

type Log = [time: number, message: string];
interface Patch<T> { length: number; put: [index: number, value: T][] }
export interface Reply { revision: number; now: number; parts: Partial<Parts>; calls: Patch<Call>; logs: Patch<Log>; rows: [id: string, Patch<string>][] }

export interface Page extends Parts {
  revision: number;
  /** The present while it runs, and afterwards its end. */
  now: number;
  calls: Call[];
  logs: Log[];
  rows: Map<string, Row[]>;
}

function patched<T, U>(held: U[] | undefined, { length, put }: Patch<T>, read: (value: T) => U): U[] {
  if (held?.length === length && !put.length) return held;
  const next = held?.slice(0, length) ?? [];
  for (const [index, value] of put) next[index] = read(value);
  return next;
}

/** Whatever has not changed keeps its identity, so that it is not drawn again. */
export function merge(held: Page | undefined, reply: Reply, parse: (text: string) => Row): Page {
  if (held?.revision === reply.revision && held.run.status !== "running") return held;
  const parts = { ...held, ...reply.parts } as Parts;
  return {
    ...parts,
    revision: reply.revision,
    now: parts.run.stoppedAt ?? reply.now,
    calls: patched(held?.calls, reply.calls, (call) => call),
    logs: patched(held?.logs, reply.logs, (log) => log),
    rows: new Map(reply.rows.map(([id, patch]) => [id, patched(held?.rows.get(id), patch, parse)])),
  };
}

/** How a call is coloured and filtered. What went wrong outranks where it came from. */
export type Tone = Call["state"] | "paused" | "asking" | "reused" | "unchecked" | "nonzero";

export function toneOf(call: Call): Tone {
  if (call.paused) return "paused";
  if (call.state === "failed") return "failed";
  if (call.asking && isOpen(call)) return "asking";
  return call.unchecked ? "unchecked" : call.exitCode ? "nonzero" : call.from ? "reused" : call.state;
}

export const isOpen = (call: Call): boolean => call.state === "running" || call.state === "waiting";
export const isUnfinished = (call: Call): boolean => call.ended === undefined;
