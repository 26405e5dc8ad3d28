// Sets up the sandbox for one script. The child process calls `__ffBoot` once, then feeds what it returns.

import { agentApi, conversations, NamedModel } from "./agents.ts";
import { hostCalls } from "./calls.ts";
import { channels } from "./channels.ts";
import { installClock, installRandom } from "./determinism.ts";
import { fail, finish, rejected, stall } from "./endings.ts";
import { clone } from "./values.ts";
import { verifyApi } from "./verify.ts";
import { CallError, type Emit, type Outcome, Wire } from "./wire.ts";
import { worktreeApi } from "./worktrees.ts";

interface Setup { args: object; run: typeof run; epoch: number; seed: string; dryRun: boolean; plainSummaries: boolean }
type Script = (stamps: Pick<Wire, "at">) => Promise<unknown>;

const parse = JSON.parse;

function boot(emit: Emit, setupText: string, script: Script): (outcome: string) => void {
  for (const name of ["__ffBoot", "__ffEmit", "__ffRejected"]) Reflect.deleteProperty(globalThis, name);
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
    verify: verifyApi(wire, converse, setup.dryRun, setup.plainSummaries),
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
    if (!outcome) return stall(wire, queues.awaited());
    if (outcome.at > clock.now) clock.now = outcome.at;
    wire.deliver(outcome);
  };
}

Object.assign(globalThis, { __ffBoot: boot, __ffRejected: rejected });
