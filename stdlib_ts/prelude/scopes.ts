// A scope is one running of a script: the run's own, or a workflow inside it, whose names are kept apart.

import { agentApi, type Converse } from "./agents.ts";
import { claudeCodeApi, type Cast } from "./claude-code.ts";
import { fingerprint } from "./values.ts";
import type { verifyApi } from "./verify.ts";
import { failure, plain, type Where, type Wire } from "./wire.ts";
import { worktreeApi } from "./worktrees.ts";

type Scope = ReturnType<Scopes["open"]>;
export type Compiled = ((scope: Scope) => Promise<unknown>) & { workflows?: Inner[] };
type Module = [links: [string, number][], run: (exports: object, require: (specifier: string) => object) => Promise<unknown>];

/** A workflow that was compiled with the script. Its sites are counted from `sites`. */
interface Inner {
  name: string;
  /** What scripts call it by. */
  names: string[];
  paths: string[];
  sites: number;
  /** What its header declares. Null if it has none, and absent in Claude Code's dialect. */
  args?: Record<string, { type: string; required: boolean; default: unknown }> | null;
  run: Compiled;
}

/**
 * Names of agents begin with `agents`, and those of what must be unique in a run with `unique`.
 * So an agent's work is found again whatever the arguments are, and in whichever order the workflows start.
 */
interface Naming { agents?: string; unique: string; depth: number }

const DEEPEST = 16;

export class Scopes {
  constructor(
    private readonly wire: Wire,
    private readonly conversations: (prefix?: string, invocation?: string) => Converse,
    private readonly verifying: ReturnType<typeof verifyApi>,
    private readonly workflows: Inner[],
    private readonly tokenTarget: number | null,
  ) {}

  outermost(args: unknown): Scope {
    return this.open({ unique: "", depth: 0 }, 0, args);
  }

  /** Compiled code has this as `__ff`. */
  open(naming: Naming, sites: number, args: unknown) {
    const { wire } = this;
    const converse = this.conversations(naming.agents, naming.unique);
    const workflow = (which: unknown, given?: unknown): Promise<unknown> => this.run(which, given, naming, wire.here());
    return {
      at: (site: number, phase?: string) => wire.at(sites + site, phase),
      link,
      api: { agent: agentApi(wire, converse), worktree: worktreeApi(wire, naming.unique), verify: this.verifying(converse, naming.unique), workflow, args: Object.freeze(args) },
      claudeCode: (cast: Cast) => {
        const copy = asSent(args);
        if (!naming.depth) Reflect.set(globalThis, "args", copy);
        const worktree = worktreeApi(wire, naming.unique, true);
        const parts = { wire, converse: this.conversations(naming.agents ?? "", naming.unique), worktree, tokenTarget: this.tokenTarget };
        return { ...claudeCodeApi(parts, cast, copy), workflow };
      },
    };
  }

  private async run(which: unknown, given: unknown, outer: Naming, where: Where): Promise<unknown> {
    const inner = this.find(which, where);
    const invalid = (message: string) => failure({ code: "InvalidArgument", message: `workflow ${inner.name}: ${message}` }, where);
    if (outer.depth >= DEEPEST) throw invalid(`workflows are nested more than ${DEEPEST} deep. Look for one that runs itself.`);
    const args = inner.args === undefined ? asSent(given) : bound(inner.args, asSent(given) ?? {}, invalid);
    const stem = outer.unique + inner.name;
    const parts = Object.entries(typeof args === "object" && args ? args : { args });
    const marks = Object.fromEntries(parts.map(([name, value]) => [name, fingerprint(value)]));
    const count = await this.wire.call<number>("workflow", { name: stem, marks }, where);
    const naming = { agents: `${outer.agents ?? ""}${inner.name}/`, unique: `${stem}${count > 1 ? `#${count}` : ""}/`, depth: outer.depth + 1 };
    const phase = this.wire.latestPhase;
    try {
      return await inner.run(this.open(naming, inner.sites, args));
    } finally {
      this.wire.latestPhase = phase;
    }
  }

  private find(which: unknown, where: Where): Inner {
    const { scriptPath, name } = typeof which === "object" && which ? (which as Record<string, unknown>) : { name: which, scriptPath: undefined };
    const path = typeof scriptPath === "string" ? scriptPath.replace(/^(?:\.\/)+/, "") : undefined;
    const found = this.workflows.find(({ names, paths }) => (path === undefined ? names.includes(name as string) : paths.includes(path)));
    if (found) return found;
    const what = path === undefined ? `No workflow named ${JSON.stringify(name)} was found` : `Workflow script file not found: ${scriptPath}`;
    const advice = "It must be there, and pass its check, when the run starts. Put that right, and amend with the script.";
    throw failure({ code: "NotFound", message: `${what}. ${advice}` }, where);
  }
}

/** Runs each file after those that it imports. The last is the script. */
async function link(modules: Module[]): Promise<unknown> {
  const exported = modules.map(() => ({}));
  let result: unknown;
  for (const [index, [links, run]] of modules.entries()) {
    const places = new Map(links);
    result = await run(exported[index], (specifier) => exported[places.get(specifier)!]);
  }
  return result;
}

function asSent(value: unknown): unknown {
  return value === undefined ? undefined : JSON.parse(JSON.stringify(value, plain) ?? "null");
}

/** Holds arguments to a header, as the host does with a run's own. */
function bound(declared: NonNullable<Inner["args"]> | null, given: unknown, invalid: (message: string) => Error): unknown {
  if (typeof given !== "object" || Array.isArray(given)) throw invalid("its arguments must be an object.");
  if (!declared) return given;
  const values = new Map(Object.entries(given!));
  const takes = `It takes ${Object.entries(declared).map(([name, { type }]) => `${name} (${type})`).join(", ") || "no arguments"}.`;
  for (const name of values.keys()) if (!Object.hasOwn(declared, name)) throw invalid(`the argument \`${name}\` is unknown. ${takes}`);
  for (const [name, { type, required, default: fallback }] of Object.entries(declared)) {
    if (values.get(name) === null && type !== "json") values.delete(name);
    if (!values.has(name) && fallback !== null) values.set(name, asSent(fallback));
    if (!values.has(name) && required) throw invalid(`the argument \`${name}\` is required. ${takes}`);
    if (values.has(name) && type !== "json" && typeof values.get(name) !== type) throw invalid(`the argument \`${name}\` must be a ${type}.`);
  }
  return Object.fromEntries(values);
}
