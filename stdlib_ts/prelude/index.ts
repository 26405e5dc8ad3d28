// Sets up the sandbox for one script. The child process calls `__ffBoot` once, then feeds what it returns.

import { agentApi, conversations, NamedModel } from "./agents.ts";
import { hostCalls } from "./calls.ts";
import { channels } from "./channels.ts";
import { installClock, installRandom } from "./determinism.ts";
import { clone, describe } from "./values.ts";
import { verifyApi } from "./verify.ts";
import { CallError, type Emit, failedAt, type Outcome, Wire } from "./wire.ts";
import { worktreeApi } from "./worktrees.ts";

interface Setup { args: object; run: typeof run; epoch: number; seed: string; dryRun: boolean }
type Script = (stamps: Pick<Wire, "at">) => Promise<unknown>;

const parse = JSON.parse;
const NOWHERE = { site: null, phase: null };

function finish(wire: Wire, result: unknown): void {
  try {
    wire.note("return", { result: result ?? null }, NOWHERE);
  } catch (error) {
    const message = `The script's return value cannot be written as JSON (${describe(error)}). Return plain data.`;
    wire.note("throw", { code: "ScriptError", message }, NOWHERE);
  }
}

function fail(wire: Wire, error: unknown): void {
  const where = failedAt.get(error as object);
  try {
    const { code, message, stack } = Object(error) as CallError;
    wire.note("throw", where ? { code, message, stack: where.site === null ? stack : "" } : { code: "ScriptError", message: describe(error), stack }, where ?? NOWHERE);
  } catch {
    wire.note("throw", { code: "ScriptError", message: "The script threw a value that cannot be described." }, NOWHERE);
  }
}

function boot(emit: Emit, setupText: string, script: Script): (outcome: string) => void {
  Reflect.deleteProperty(globalThis, "__ffBoot");
  Reflect.deleteProperty(globalThis, "__ffEmit");
  const setup: Setup = parse(setupText);
  const wire = new Wire(emit);
  const clock = installClock(setup.epoch);
  const queues = channels(wire);
  const converse = conversations(wire);
  installRandom(setup.seed);

  Object.assign(globalThis, hostCalls(wire), {
    WorkflowError: CallError,
    ModelRef: NamedModel,
    model: (id: string) => (wire.here(), new NamedModel(id)),
    agent: agentApi(wire, converse),
    worktree: worktreeApi(wire),
    verify: verifyApi(wire, converse, setup.dryRun),
    args: Object.freeze(setup.args),
    run: Object.freeze(setup.run),
    structuredClone: (value: unknown) => (wire.here(), clone(value)),
    channel: queues.channel,
    future: async (body: () => Promise<unknown>) => (wire.here(), body()),
  });

  script({ at: (site, phase) => wire.at(site, phase) }).then(
    (result) => finish(wire, result),
    (error) => fail(wire, error),
  );

  return (text) => {
    const outcome: Outcome | null = parse(text);
    // Null means that nothing is left to deliver, although the script has not ended.
    if (!outcome) return wire.note("stuck", { channels: queues.awaited() }, NOWHERE);
    if (outcome.at > clock.now) clock.now = outcome.at;
    wire.deliver(outcome);
  };
}

Object.assign(globalThis, { __ffBoot: boot });
