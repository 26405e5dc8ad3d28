// What a workflow in Claude Code's dialect can call, made of fanfold's own calls.

import type { Converse } from "./agents.ts";
import { describe, fingerprint } from "./values.ts";
import { CallError, failedAt, type Where, type Wire } from "./wire.ts";

interface AgentType { system?: string; model?: string; effort?: string; isolation?: string; tools?: string[]; disallowedTools?: string[] }

/** What the compiler found for a script: the kinds of agent that it may name, and how many web searches an ask may make. */
export interface Cast { types: Record<string, AgentType>; searches: number }

interface Options {
  label?: unknown;
  phase?: unknown;
  schema?: object;
  agentType?: string;
  model?: string;
  effort?: string;
  isolation?: string;
  disallowedTools?: string[];
}

interface Parts { wire: Wire; converse: Converse; worktree: typeof worktree; tokenTarget: number | null }
type Stage = (previous: unknown, item: unknown, index: number) => unknown;

const EDITORS = ["Edit", "Write"];
const NO_EDITS = "Do not create or edit files, even through the shell.";
const NAME_CHARACTERS = 48;

export function claudeCodeApi({ wire, converse, worktree, tokenTarget }: Parts, cast: Cast, args: unknown) {
  const forks = new Map<string, number>();
  const timers = new Set<number>();
  let timersMade = 0;
  /** Of the pipeline stages that are being called. */
  let inHand: unknown[] = [];

  function tell(message: string, where: Where, stack?: string): void {
    wire.note("notice", { message, stack }, where);
  }

  function agent(prompt: unknown, given?: Options | null): Promise<unknown> {
    const [stamp, opts] = [wire.here(), given ?? {}];
    const where = opts.phase ? { ...stamp, phase: String(opts.phase) } : stamp;
    const name = opts.label ? String(opts.label) : [...String(prompt).trim().split("\n")[0]].slice(0, NAME_CHARACTERS).join("");
    const kind = opts.agentType && Object.hasOwn(cast.types, opts.agentType) ? cast.types[opts.agentType] : undefined;
    if (opts.agentType && !kind) tell(`No agent type ${JSON.stringify(opts.agentType)} is defined, so a general agent stands in for it.`, where);
    const persona = personaOf(kind ?? {}, opts, cast.searches);
    const marks = inHand.length ? { item: fingerprint(describe(inHand)) } : {};
    const ask = (tree?: Worktree) => converse(name, { ...persona, worktree: tree }, where, marks).ask(prompt as string, where, { schema: opts.schema });
    const answer = (opts.isolation ?? kind?.isolation) === "worktree" ? fork(`${name}@${fingerprint(prompt)}`, where).then(ask) : ask();
    return answer.catch(() => null); // The summary lists the call that failed.
  }

  function fork(stem: string, { site, phase }: Where): Promise<Worktree> {
    const count = (forks.get(stem) ?? 0) + 1;
    forks.set(stem, count);
    if (site !== null) wire.at(site, phase ?? undefined);
    return worktree(count > 1 ? `${stem}#${count}` : stem);
  }

  async function orNull(work: () => unknown, what: string, where: Where): Promise<unknown> {
    try {
      return await work();
    } catch (error) {
      const why = error instanceof CallError ? `${error.code}: ${error.message}` : describe(error);
      tell(`${what} threw, and so gave null: ${why}`, failedAt.get(error as object) ?? where, error instanceof Error ? error.stack : undefined);
      return null;
    }
  }

  async function parallel(thunks: unknown[]): Promise<unknown[]> {
    const where = wire.here();
    if (!Array.isArray(thunks)) throw new TypeError("parallel takes an array of functions.");
    return Promise.all(thunks.map((thunk, index) => orNull(() => (typeof thunk === "function" ? thunk() : thunk), `Branch ${index + 1} of parallel`, where)));
  }

  function holding(items: unknown[], stage: () => unknown): unknown {
    const before = inHand;
    inHand = items;
    try {
      return stage();
    } finally {
      inHand = before;
    }
  }

  async function pipeline(items: unknown[], ...stages: Stage[]): Promise<unknown[]> {
    const where = wire.here();
    if (!Array.isArray(items) || stages.some((stage) => typeof stage !== "function")) throw new TypeError("pipeline takes an array, and then functions.");
    const outer = inHand;
    const through = async (item: unknown, index: number) => {
      let value = item;
      for (const stage of stages) value = await holding([...outer, item], () => stage(value, item, index));
      return value;
    };
    return Promise.all(items.map((item, index) => orNull(() => through(item, index), `Item ${index + 1} of pipeline`, where)));
  }

  return {
    agent,
    parallel,
    pipeline,
    args,
    phase: (title: unknown) => void phase(title as string),
    log: console.log,
    budget: Object.freeze({
      total: tokenTarget,
      spent: () => wire.outputTokens,
      remaining: () => (tokenTarget === null ? Infinity : Math.max(0, tokenTarget - wire.outputTokens)),
    }),
    // Claude often hands arguments over as JSON text, so some scripts parse them without looking.
    JSON: Object.create(JSON, {
      parse: { value: (text: string, revive?: never) => JSON.parse(text === args && typeof args === "object" ? JSON.stringify(args) : text, revive) },
    }),
    setTimeout(action: (...given: unknown[]) => void, ms?: number, ...given: unknown[]): number {
      const id = ++timersMade;
      timers.add(id);
      void sleep(Number(ms) || 0).then(() => timers.delete(id) && action(...given));
      return id;
    },
    clearTimeout: (id: number) => void timers.delete(id),
  };
}

function personaOf(kind: AgentType, opts: Options, searches: number): AgentPersona {
  const barred = [...(kind.disallowedTools ?? []), ...(Array.isArray(opts.disallowedTools) ? opts.disallowedTools : [])];
  const has = (tool: string) => !barred.includes(tool) && (kind.tools?.some((one) => one === "*" || one.split("(")[0] === tool) ?? true);
  // A shell there can write, and a test run needs that.
  const [edits, runs] = [EDITORS.some(has), has("Bash")];
  const model = [opts.model, kind.model].find((name) => name && name !== "inherit");
  return {
    system: [kind.system, runs && !edits && NO_EDITS].filter(Boolean).join("\n\n"),
    tools: edits || runs ? "full" : "readonly",
    model: typeof model === "string" ? model.replace(/\[\w+\]$/, "") : model,
    effort: (opts.effort || kind.effort) as AgentPersona["effort"],
    budget: has("WebSearch") || has("WebFetch") ? { webSearch: searches } : undefined,
  };
}
