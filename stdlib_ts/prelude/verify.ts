// `verify.run` and `verify.loop`. They are made of ordinary calls, so they resume and amend like any script.

import type { Conversation, Converse } from "./agents.ts";
import { all, apply, Check, command, critic, custom, red, tail, type Changes, type Trial } from "./checks.ts";
import { diagnose, gist, uncoloured } from "./gists.ts";
import { CallError, failure, type Where, type Wire } from "./wire.ts";
import { placeOf } from "./worktrees.ts";

type Verdict = verify.Verdict;
type Options = Parameters<typeof verify.loop>[1];

/** What an agent's latest ask cost (null if unknown), which protected files it had to give up, and what it changed. */
interface Account {
  costUsd: number | null;
  putBack: string[];
  changes: Changes;
  unwatched?: Changes;
  /** Why no check can count, whatever the worker does. */
  rigged?: string;
}

/** The answer to a second account of one ask: whether an earlier run went on to later attempts, and what they changed. */
interface Sequel { overtaken?: boolean; changes: Changes; rigged?: string }

const FED_BACK_CHARACTERS = 16_000;
const SHOWN_CHARACTERS = 2000;
// The worker may have done the work before failing in these ways, and only the check can say.
const STILL_CHECKED = ["TurnLimit", "ContextLimit", "Refusal", "RequestRejected", "ResultNotSubmitted"];

function explain(verdict: Verdict, length: number): string {
  const issues = verdict.issues.map(({ message }) => message).filter((message) => !verdict.output.includes(message));
  return [...issues, tail(verdict.output.trim(), length)].filter(Boolean).join("\n");
}

class Verification {
  /** Those of the same check, on the same files, that had failed when it began. */
  private readonly earlier: Verification[];

  constructor(
    private readonly id: number,
    private readonly base: Omit<Trial, "attempt" | "reused" | "indirect" | "changes">,
    private readonly subject: unknown[],
    private readonly failed: Set<Verification>,
  ) {
    this.earlier = [...failed].filter((other) => other.subject.length === subject.length && other.subject.every((part, at) => part === subject[at]));
    this.note({});
  }

  trial(attempt: number): Trial {
    return { ...this.base, attempt, reused: false, indirect: false, changes: {} };
  }

  /** Returns why it failed, if it did. */
  record(attempt: number, verdict: Verdict, printed?: string): string {
    const { why, ...shown } = diagnose(verdict, SHOWN_CHARACTERS, printed);
    const issues = verdict.issues.slice(0, 20).map((issue) => ({ ...issue, message: uncoloured(issue.message).slice(0, SHOWN_CHARACTERS).toWellFormed() }));
    this.note({ attempt: { ...verdict, attempt, issues, ...shown } });
    return why;
  }

  /** A `guarded` failure stands, since a later pass may have been had by changing what it guarded. */
  end(passed: boolean, stopReason: string, summary: string, guarded = false): void {
    if (!passed && !guarded) this.failed.add(this);
    const mends = passed ? this.earlier.filter((other) => this.failed.delete(other)).map(({ id }) => id) : [];
    this.note({ passed, stopReason, summary, mends });
  }

  private note(fields: object): void {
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

function putBack(paths: string[]): Verdict {
  const shown = paths.slice(0, 20).join(", ") + (paths.length > 20 ? ` and ${paths.length - 20} more` : "");
  const message = `These protected files were changed, and have been put back: ${shown}. Leave them as they are.`;
  return red(message, message);
}

function checkBounds(opts: Options, where: Where): void {
  const invalid = (message: string) => failure({ code: "InvalidArgument", message: `verify.loop: ${message}` }, where);
  if (typeof opts?.task !== "string" || !opts.task.trim()) throw invalid("`task` must say what to do.");
  if (!(opts.check instanceof Check)) throw invalid("`check` must come from verify.command, critic, custom or all.");
  const [maxAttempts, maxCostUsd, maxMs] = [opts.maxAttempts ?? 3, opts.maxCostUsd ?? 0, opts.maxMs ?? 0];
  if (!Number.isInteger(maxAttempts) || maxAttempts < 1) throw invalid("`maxAttempts` must be a whole number from 1.");
  if (!(maxCostUsd >= 0 && maxMs >= 0)) throw invalid("`maxCostUsd` and `maxMs` must be numbers from 0.");
  const areGlobs = (given: unknown) => Array.isArray(given) && given.every((glob) => typeof glob === "string" && glob.trim());
  if (![opts.watch, opts.protect, opts.only].every((given) => areGlobs(given ?? []))) {
    throw invalid("`watch`, `protect` and `only` must be arrays of globs.");
  }
}

/** The files that differ after all of these changes, in order, and then after `restored`. */
function netChanges(steps: Changes[], restored: Record<string, string | null>): string[] {
  const net = new Map<string, (string | null)[]>();
  for (const [path, [before, after]] of steps.flatMap((step) => Object.entries(step))) {
    net.set(path, [net.has(path) ? (net.get(path)?.[0] ?? null) : before, Object.hasOwn(restored, path) ? (restored[path] ?? null) : after]);
  }
  return [...net].filter(([path, [first, last]]) => first !== last && !path.startsWith(".git/")).map(([path]) => path).sort();
}

/** Without `plain`, the script is given summaries with their colours and rules, as earlier runs of its chain were. */
export function verifyApi(wire: Wire, dryRun: boolean, plain: boolean) {
  const tally = { begun: 0, failed: new Set<Verification>() };
  return (converse: Converse, prefix = "") => within(wire, converse, prefix, tally, dryRun, plain);
}

/** For one scope. The names of its verifications begin with `prefix`. */
function within(wire: Wire, converse: Converse, prefix: string, tally: { begun: number; failed: Set<Verification> }, dryRun: boolean, plain: boolean) {
  const criticsOf = new Map<string, number>(); // By name, since two verifications may share one.
  const pretence = dryRun ? " (a dry run's commands and critics always pass)" : "";

  function begin(name: string, check: unknown, worktree: Worktree | undefined, where: Where, critics: Conversation[] = []): Verification {
    function newCritic(persona: AgentPersona): Conversation {
      criticsOf.set(name, (criticsOf.get(name) ?? 0) + 1);
      const judge = converse(`${name}/critic#${criticsOf.get(name)}`, persona, where);
      critics.push(judge);
      return judge;
    }
    const parts = check instanceof Check ? check.subject : [{}];
    // One function may judge many things in turn, so only the name can say which.
    const subject = [worktree, parts.some((part) => typeof part === "function") && prefix + name, ...parts];
    return new Verification(++tally.begun, { wire, where, name: prefix + String(name), worktree, dryRun, newCritic, strays: new Set() }, subject, tally.failed);
  }

  async function run(name: string, check: verify.Check, opts?: { worktree?: Worktree }): Promise<Verdict> {
    const verification = begin(name, check, opts?.worktree, wire.here());
    const trial = verification.trial(0);
    const verdict = await apply(check, trial);
    const why = verification.record(1, verdict, trial.printed);
    if (verdict.passed) verification.end(true, "passed", `passed${pretence}`);
    else verification.end(false, "budget-iter", why);
    return verdict;
  }

  async function loop(name: string, opts: Options): ReturnType<typeof verify.loop> {
    const where = wire.here();
    checkBounds(opts, where);
    const given: AgentPersona = typeof opts.persona === "string" ? { system: opts.persona } : (opts.persona ?? {});
    const worktree = opts.worktree ?? given.worktree;
    const uncounted: Conversation[] = [];
    const [persona, verification] = [{ ...given, worktree } as AgentPersona, begin(name, opts.check, worktree, where, uncounted)];
    const guard = { watch: opts.watch, protect: opts.protect, only: opts.only };
    const attempts: verify.Attempt[] = [];
    const changes: Changes[] = [];
    const byWorker: Changes[] = [];
    let rigged: string | undefined;
    let why = "";
    let worker = converse(name, persona, where);
    let [cost, ms] = [0, 0];
    let stopReason: verify.Outcome["stopReason"] | undefined;

    /** The bound that ends the loop if this attempt is red. An unknown price is never taken for 0. */
    async function boundMet(attempt: number, account: Account): Promise<typeof stopReason> {
      for (const judge of opts.maxCostUsd == null ? [] : uncounted.splice(0)) {
        cost += (await wire.call<Account>("verify.account", { agent: judge.index }, where)).costUsd ?? Infinity;
      }
      if (attempt >= (opts.maxAttempts ?? 3)) return "budget-iter";
      if (opts.maxCostUsd != null && cost >= opts.maxCostUsd) return "budget-cost";
      if (opts.maxMs != null && ms >= opts.maxMs) return "wall-clock";
      return attempt > 1 && !Object.keys(account.changes).length ? "fixpoint" : undefined;
    }

    while (!stopReason) {
      const attempt = attempts.length + 1;
      if (attempt > 1 && opts.respawn) worker = converse(`${name}#${attempt}`, persona, where);
      const more = { ...guard, check: { name: prefix ? prefix + name : name, attempt } };
      let rejected: CallError | undefined;
      const reply = await worker.ask<string>(prompt(opts, attempts.at(-1)?.verdict), where, more).catch((error: CallError) => {
        if (error.code === "RequestRejected") rejected = error;
        if (STILL_CHECKED.includes(error.code)) return `${error.code}: ${error.message}`;
        throw error;
      });
      const account = await wire.call<Account>("verify.account", { ...guard, agent: worker.index }, where);
      if (rejected && !Object.keys({ ...account.unwatched, ...account.changes }).length) throw rejected; // There is no work to check.
      const trial = verification.trial(attempt);
      rigged = account.rigged;
      let verdict = rigged ? red(rigged) : account.putBack.length ? putBack(account.putBack) : await apply(opts.check, trial);
      let { printed } = trial;
      byWorker.push({ ...account.unwatched, ...account.changes });
      let made = { ...trial.changes, ...account.changes };
      cost += account.costUsd ?? Infinity;
      if (opts.maxMs != null) ms += await wire.call<number>("verify.clock", { agent: worker.index }, where);

      if ((trial.reused || trial.indirect) && (verdict.passed || (await boundMet(attempt, account)))) {
        // An edit can make an earlier attempt the last. Its verdict is then about files that later attempts changed.
        const sequel = await wire.call<Sequel>("verify.sequel", { ...guard, agent: worker.index }, where);
        const retrial = verification.trial(0);
        if ((rigged = sequel.rigged)) [verdict, printed] = [red(rigged), undefined];
        else if (trial.reused || sequel.overtaken) [verdict, printed] = [await apply(opts.check, retrial), retrial.printed];
        byWorker.push(sequel.changes);
        made = { ...retrial.changes, ...sequel.changes, ...made };
      }
      attempts.push({ attempt, reply, verdict });
      changes.push(made);
      why = verification.record(attempt, verdict, printed);
      wire.note("log", { message: `${prefix}${name}: attempt ${attempt} ${verdict.passed ? "passed" : `failed: ${why}`}` }, where);
      stopReason = verdict.passed ? "passed" : rigged ? "fixpoint" : await boundMet(attempt, account);
    }

    const last = attempts.at(-1) as verify.Attempt;
    const passed = stopReason === "passed";
    const best = passed ? last : attempts.reduce((held, next) => (next.verdict.score >= held.verdict.score ? next : held));
    let versions: Record<string, string | null> = {};
    if (opts.restoreBest && best !== last) {
      // Reversed, so that for each path the earliest change after the best attempt has the last word.
      const undone = changes.slice(best.attempt).toReversed().flatMap((made) => Object.entries(made));
      versions = Object.fromEntries(undone.map(([path, [before]]) => [path, before]));
      await wire.call("verify.restore", { versions, worktree: placeOf(worktree) }, where);
    }
    const { strays } = verification.trial(0);
    if (strays.size) {
      const gone = Object.fromEntries([...strays].map((path) => [path, null]));
      await wire.call("verify.restore", { versions: gone, worktree: placeOf(worktree) }, where);
    }
    const count = `${attempts.length} attempt${attempts.length === 1 ? "" : "s"}`;
    const bound = {
      "budget-cost": cost === Infinity ? " (the model's price is unknown, so maxCostUsd cannot be kept)" : " (maxCostUsd is spent)",
      "wall-clock": " (maxMs has passed)",
      fixpoint: rigged ? "" : " (the last changed nothing)",
    }[stopReason as string] ?? "";
    const summary = (cause: string) => (passed ? `passed after ${count}${pretence}` : `gave up after ${count}${bound}: ${cause}`);
    verification.end(passed, stopReason, summary(why), Boolean(rigged || opts.protect?.length || opts.only));
    return { passed, stopReason, attempts, best, summary: summary(plain ? why : gist(last.verdict)), changed: netChanges(byWorker, versions) };
  }

  function require(result: verify.Outcome | Verdict): void {
    const where = wire.here();
    if (result?.passed === true) return;
    const [summary, last] = "attempts" in result ? [`: ${result.summary}`, result.attempts.at(-1)?.verdict] : [".", result];
    const message = `Not verified${summary}${last?.issues ? `\n${explain(last, SHOWN_CHARACTERS)}` : ""}`;
    throw failure({ code: "NotVerified", message: plain ? uncoloured(message) : message }, where);
  }

  /** Making a check calls nothing, but its stamp must not be left for the next call. */
  const unstamped = <A extends unknown[]>(make: (...given: A) => Check) => (...given: A) => (wire.here(), make(...given));
  return { Check, command: unstamped(command), critic: unstamped(critic), custom: unstamped(custom), all: unstamped(all), run, loop, require };
}
