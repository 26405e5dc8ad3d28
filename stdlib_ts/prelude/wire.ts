// The only door out of the sandbox: messages leave as JSON text, and outcomes come back to settle calls.

/** Hands one line of JSON to the host. `urgent` lines are sent at once, so that they survive a runaway script. */
export type Emit = (line: string, urgent: boolean) => void;

/** Where a call was made: an index into the program's sites, and the title of its phase. */
export interface Where { site: number | null; phase: string | null }

export interface Failure { code: string; message: string; draft?: unknown }
export interface Outcome { n: number; at: number; value?: unknown; error?: Failure; reused?: unknown; outputTokens?: number }

// Taken now, because a script may replace what it can reach.
const stringify = JSON.stringify;
const A_CENTURY_MS = 100 * 365 * 86_400_000;

export class CallError extends Error {
  override name = "WorkflowError";
  code = "ScriptError";
  declare draft?: unknown;
}

/** Stack traces omit async callers, so each failure remembers the site of its call. */
export const failedAt = new WeakMap<object, Where>();

/** The failures that the script itself asked for, with `cancel`. */
export const cancellations = new WeakSet<object>();

export function failure({ code, message, draft }: Failure, where: Where): CallError {
  const error = new CallError(message);
  error.code = code;
  if (draft !== undefined) error.draft = draft;
  failedAt.set(error, where);
  return error;
}

/** Gives the containers that JSON would silently empty their nearest JSON form. */
export function plain(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof Set) return [...value];
  if (value instanceof Map) return Object.fromEntries(value);
  return value instanceof Error ? { ...value, name: value.name, message: value.message } : value;
}

/** JSON would turn these numbers into null, which reads as "use the default". */
function spellNumbers(args: object): object {
  const spelled: Record<string, unknown> = { ...args };
  for (const name in spelled) {
    const value = spelled[name];
    if (typeof value !== "number" || Number.isFinite(value)) continue;
    spelled[name] = name === "timeoutMs" && value > 0 ? A_CENTURY_MS : String(value);
  }
  return spelled;
}

/** A custom check at work. `attempt` is dropped when it ends. */
interface Judging { attempt?: object; worktree?: string | false }

interface Pending { resolve(value: never): void; reject(error: unknown): void; where: Where; judging?: Judging; ifReused?: () => void }

export class Wire {
  private readonly pending = new Map<number, Pending>();
  private stamp: Where | null = null;
  private judging?: Judging;
  /** How many calls have been made, which is also the number of the latest. */
  made = 0;
  latestPhase: string | null = null;
  /** Of the asks whose outcomes have come, reused ones too. */
  outputTokens = 0;

  constructor(private readonly emit: Emit) {}

  /** Compiled scripts spread this as the last argument of each API call, so it runs just before the call does. */
  at(site: number, phase?: string): never[] {
    this.stamp = { site, phase: phase ?? this.latestPhase };
    return [];
  }

  here(): Where {
    const where = this.stamp ?? { site: null, phase: this.latestPhase };
    this.stamp = null;
    return where;
  }

  /** Tells the host something that has no answer. */
  note(type: string, body: object, where: Where): void {
    this.prepare(type, body, where)();
  }

  /** A note as it stands now, to be sent later. */
  prepare(type: string, body: object, where: Where): () => void {
    const line = stringify([type, body, where.site], plain);
    return () => this.emit(line, true);
  }

  call<T>(kind: string, args: object, where: Where = this.here(), ifReused?: () => void): Promise<T> {
    const { judging } = this;
    if ((kind === "run" || kind.startsWith("function")) && judging?.attempt) args = { ...args, custom: judging.attempt };
    if (kind.startsWith("function") && judging?.attempt) args = { ...args, worktree: judging.worktree };
    this.emit(stringify(["call", spellNumbers(args), where.site, kind, where.phase]), kind.startsWith("artifact."));
    const n = ++this.made;
    return new Promise<T>((resolve, reject) => this.pending.set(n, { resolve, reject, where, judging, ifReused }));
  }

  /** Marks the commands and the calls of functions that `judge` makes: at once, or on the outcome of one of its own calls. */
  async within<T>(attempt: object, worktree: Judging["worktree"], judge: () => Promise<T>): Promise<T> {
    const [outer, own]: [Judging | undefined, Judging] = [this.judging, { attempt, worktree }];
    try {
      // The caller's own next lines are not the check's, but what follows an `await` of a ready value is.
      void Promise.resolve().then(() => (this.judging = own));
      this.judging = own;
      const judged = (async () => judge())();
      this.judging = outer;
      return await judged;
    } finally {
      own.attempt = undefined;
    }
  }

  /** Outcomes come one at a time, so all that the script does until the next follows from this one. */
  deliver(outcome: Outcome): void {
    this.judging = this.pending.get(outcome.n)?.judging;
    const { n, value, error, reused } = outcome;
    const call = this.take(n);
    this.outputTokens += outcome.outputTokens ?? 0;
    if (!call) return; // The script cancelled it first.
    if (reused) call.ifReused?.();
    if (error) call.reject(failure(error, call.where));
    else call.resolve(value as never);
  }

  cancel(n: number, message: string): void {
    const call = this.take(n);
    if (!call) return;
    const error = failure({ code: "Cancelled", message }, call.where);
    cancellations.add(error);
    call.reject(error);
  }

  private take(n: number): Pending | undefined {
    const call = this.pending.get(n);
    this.pending.delete(n);
    return call;
  }
}
