// Sets up the sandbox for one script. The child process calls `__ffBoot` once, then feeds what it returns.

import { Carried, conversations, NamedModel } from "./agents.ts";
import { hostCalls } from "./calls.ts";
import { channels } from "./channels.ts";
import { installClock, installRandom } from "./determinism.ts";
import { fail, finish, rejected, stall } from "./endings.ts";
import { functionApi } from "./functions.ts";
import { Scopes, type Compiled } from "./scopes.ts";
import { clone } from "./values.ts";
import { verifyApi } from "./verify.ts";
import { CallError, type Emit, type Outcome, Wire } from "./wire.ts";

interface Setup {
  /** Absent only for a script in Claude Code's dialect. */
  args?: unknown;
  run: typeof run;
  epoch: number;
  seed: string;
  dryRun: boolean;
  plainSummaries: boolean;
  functions?: Record<string, boolean>;
  tokenTarget: number | null;
}

const parse = JSON.parse;

function boot(emit: Emit, setupText: string, script: Compiled): (outcome: string) => void {
  for (const name of ["__ffBoot", "__ffEmit", "__ffRejected"]) Reflect.deleteProperty(globalThis, name);
  const setup: Setup = parse(setupText);
  const wire = new Wire(emit);
  const clock = installClock(setup.epoch);
  const queues = channels(wire);
  const scopes = new Scopes(wire, conversations(wire), verifyApi(wire, setup.dryRun, setup.plainSummaries), script.workflows ?? [], setup.tokenTarget);
  const outermost = scopes.outermost(setup.args);
  installRandom(setup.seed);

  Object.assign(globalThis, hostCalls(wire), outermost.api, {
    host: functionApi(wire, setup.functions ?? {}),
    WorkflowError: CallError,
    ModelRef: NamedModel,
    model: (id: string) => (wire.here(), new NamedModel(id)),
    schemaOf: (text?: string) => (wire.here(), new Carried(text)),
    run: Object.freeze(setup.run),
    structuredClone: (value: unknown) => (wire.here(), clone(value)),
    channel: queues.channel,
    future: async (body: () => Promise<unknown>) => (wire.here(), body()),
  });

  script(outermost).then(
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
