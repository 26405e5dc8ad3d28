// `verify.run` and `verify.loop`. They are made of ordinary calls, so they resume and amend like any script.

import type { Conversation, Converse } from "./agents.ts";
import { all, apply, Check, command, critic, custom, red, tail, type Trial } from "./checks.ts";
import { CallError, failure, type Where, type Wire } from "./wire.ts";
import { placeOf } from "./worktrees.ts";

type Verdict = verify.Verdict;
type Options = Parameters<typeof verify.loop>[1];
type Changes = Record<string, [before: string | null, after: string | null]>;

/** What an agent's latest ask cost (null if unknown), which protected files it had to give up, and what it changed. */
interface Account { costUsd: number | null; putBack: string[]; changes: Changes }

const FED_BACK_CHARACTERS = 16_000;
const SHOWN_CHARACTERS = 2000;
// The worker may have done the work before failing in these ways, and only the check can say.
const STILL_CHECKED = ["TurnLimit", "ContextLimit", "Refusal"];

const firstIssue = (verdict: Verdict): string => verdict.issues[0]?.message ?? "the check did not pass";

function lastLine({ output, issues }: Verdict): string {
  const line = output.trim().split("\n").at(-1)?.trim().slice(-200) ?? "";
  return line && !issues.some(({ message }) => line.includes(message) || message.includes(line)) ? `: ${line}` : "";
}

function explain(verdict: Verdict, length: number): string {
  const issues = verdict.issues.map(({ message }) => message).filter((message) => !verdict.output.includes(message));
  return [...issues, tail(verdict.output.trim(), length)].filter(Boolean).join("\n");
}

class Verification {
  readonly critics: Conversation[] = [];

  constructor(private readonly id: number, private readonly base: Omit<Trial, "attempt" | "commandsOnly" | "critics" | "reused">) {
    this.note({});
  }

  async judge(check: verify.Check, attempt: number): Promise<Verdict> {
    const trial: Trial = { ...this.base, attempt, commandsOnly: false, critics: this.critics, reused: false };
    const verdict = await apply(check, trial);
    if (!verdict.passed || !trial.reused || attempt === 0) return verdict;
    // An edit has made an earlier attempt the last. Its commands passed on files that later attempts have changed.
    const now = await apply(check, { ...trial, attempt: 0, commandsOnly: true });
    return now.passed ? verdict : now;
  }

  record(attempt: number, verdict: Verdict): void {
    const issues = verdict.issues.slice(0, 20).map((issue) => ({ ...issue, message: issue.message.slice(0, SHOWN_CHARACTERS) }));
    this.note({ attempt: { ...verdict, attempt, issues, output: tail(verdict.output, SHOWN_CHARACTERS) } });
  }

  note(fields: object): void {
    this.base.wire.note("verification", { id: this.id, name: this.base.name, ...fields }, this.base.where);
  }
}

function prompt(opts: Options, last: Verdict | undefined): string {
  const guarded = opts.protect?.length
    ? `\n\nDo not change these; any change is put back and fails the attempt: ${opts.protect.join(", ")}`
    : "";
  if (!last) return opts.task + guarded;
  const failed = `An independent check did not pass:\n\n${explain(last, FED_BACK_CHARACTERS)}\n\nFind the cause and correct it.`;
  return opts.respawn ? `${opts.task}${guarded}\n\nAn earlier attempt is already in the files. ${failed}` : failed;
}

function checkBounds(opts: Options, where: Where): void {
  const invalid = (message: string) => failure({ code: "InvalidArgument", message: `verify.loop: ${message}` }, where);
  if (typeof opts?.task !== "string" || !opts.task.trim()) throw invalid("`task` must say what to do.");
  if (!(opts.check instanceof Check)) throw invalid("`check` must come from verify.command, critic, custom or all.");
  const { maxAttempts = 3, maxCostUsd = 0, maxMs = 0 } = opts;
  if (!Number.isInteger(maxAttempts) || maxAttempts < 1) throw invalid("`maxAttempts` must be a whole number from 1.");
  if (!(maxCostUsd >= 0 && maxMs >= 0)) throw invalid("`maxCostUsd` and `maxMs` must be numbers from 0.");
}

export function verifyApi(wire: Wire, converse: Converse, dryRun: boolean) {
  let begun = 0;
  const begin = (name: string, worktree: Worktree | undefined, where: Where) =>
    new Verification(++begun, { wire, converse, where, name: String(name), worktree, dryRun });

  async function run(name: string, check: verify.Check, opts?: { worktree?: Worktree }): Promise<Verdict> {
    const verification = begin(name, opts?.worktree, wire.here());
    const verdict = await verification.judge(check, 0);
    verification.record(1, verdict);
    const summary = verdict.passed ? "passed" : firstIssue(verdict) + lastLine(verdict);
    verification.note({ passed: verdict.passed, stopReason: verdict.passed ? "passed" : "budget-iter", summary });
    return verdict;
  }

  async function loop(name: string, opts: Options): Promise<verify.Outcome> {
    const where = wire.here();
    checkBounds(opts, where);
    const given: AgentPersona = typeof opts.persona === "string" ? { system: opts.persona } : (opts.persona ?? {});
    const worktree = opts.worktree ?? given.worktree;
    const [persona, verification] = [{ ...given, worktree } as AgentPersona, begin(name, worktree, where)];
    const guard = { watch: opts.watch, protect: opts.protect };
    const attempts: verify.Attempt[] = [];
    const changes: Changes[] = [];
    let worker = converse(name, persona, where);
    let [cost, ms] = [0, 0];
    let stopReason: verify.Outcome["stopReason"] | undefined;

    while (!stopReason) {
      const attempt = attempts.length + 1;
      if (attempt > 1 && opts.respawn) worker = converse(`${name}#${attempt}`, persona, where);
      const more = { ...guard, check: { name, attempt } };
      const reply = await worker.ask<string>(prompt(opts, attempts.at(-1)?.verdict), where, more).catch((error: CallError) => {
        if (STILL_CHECKED.includes(error.code)) return `${error.code}: ${error.message}`;
        throw error;
      });
      const account = await wire.call<Account>("verify.account", { ...guard, agent: worker.index }, where);
      const critics = verification.critics.length;
      const verdict = account.putBack.length
        ? red(`These protected files were changed, and have been put back: ${account.putBack.join(", ")}. Leave them as they are.`)
        : await verification.judge(opts.check, attempt);
      attempts.push({ attempt, reply, verdict });
      changes.push(account.changes);
      verification.record(attempt, verdict);
      const said = verdict.passed ? "passed" : `failed: ${firstIssue(verdict)}${lastLine(verdict)}`;
      wire.note("log", { message: `${name}: attempt ${attempt} ${said}` }, where);

      // An unknown price is never taken for 0, so under a cost bound it allows one attempt.
      cost += account.costUsd ?? Infinity;
      for (const judge of opts.maxCostUsd === undefined ? [] : verification.critics.slice(critics)) {
        cost += (await wire.call<Account>("verify.account", { agent: judge.index }, where)).costUsd ?? Infinity;
      }
      if (opts.maxMs !== undefined) ms += await wire.call<number>("verify.clock", { agent: worker.index }, where);

      if (verdict.passed) stopReason = "passed";
      else if (attempt >= (opts.maxAttempts ?? 3)) stopReason = "budget-iter";
      else if (opts.maxCostUsd !== undefined && cost >= opts.maxCostUsd) stopReason = "budget-cost";
      else if (opts.maxMs !== undefined && ms >= opts.maxMs) stopReason = "wall-clock";
      else if (attempt > 1 && !Object.keys(account.changes).length) stopReason = "fixpoint";
    }

    const last = attempts.at(-1) as verify.Attempt;
    const passed = stopReason === "passed";
    const best = passed ? last : attempts.reduce((held, next) => (next.verdict.score >= held.verdict.score ? next : held));
    if (opts.restoreBest && best !== last) {
      // Reversed, so that for each path the earliest change after the best attempt has the last word.
      const undone = changes.slice(best.attempt).toReversed().flatMap((made) => Object.entries(made));
      const versions = Object.fromEntries(undone.map(([path, [before]]) => [path, before]));
      await wire.call("verify.restore", { versions, worktree: placeOf(worktree) }, where);
    }
    const count = `${attempts.length} attempt${attempts.length === 1 ? "" : "s"}`;
    const bound = {
      "budget-cost": cost === Infinity ? " (the model's price is unknown, so maxCostUsd cannot be kept)" : " (maxCostUsd is spent)",
      "wall-clock": " (maxMs has passed)",
      fixpoint: " (the last changed nothing)",
    }[stopReason as string] ?? "";
    const failed = `gave up after ${count}${bound}: ${firstIssue(last.verdict)}${lastLine(last.verdict)}`;
    const summary = passed ? `passed after ${count}` : failed.replace(/\s+/g, " ").slice(0, 600);
    verification.note({ passed, stopReason, summary });
    return { passed, stopReason, attempts, best, summary };
  }

  function require(result: verify.Outcome | Verdict): void {
    const where = wire.here();
    if (result?.passed === true) return;
    const [summary, last] = "attempts" in result ? [`: ${result.summary}`, result.attempts.at(-1)?.verdict] : [".", result];
    const message = `Not verified${summary}${last?.issues ? `\n${explain(last, SHOWN_CHARACTERS)}` : ""}`;
    throw failure({ code: "NotVerified", message }, where);
  }

  /** Making a check calls nothing, but its stamp must not be left for the next call. */
  const unstamped = <A extends unknown[]>(make: (...given: A) => Check) => (...given: A) => (wire.here(), make(...given));
  return { Check, command: unstamped(command), critic: unstamped(critic), custom: unstamped(custom), all: unstamped(all), run, loop, require };
}
