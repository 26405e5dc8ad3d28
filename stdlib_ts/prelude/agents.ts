// Agents as a script sees them: a persona, and asks that go to the host.

import type { Where, Wire } from "./wire.ts";
import { placeOf } from "./worktrees.ts";

export class NamedModel {
  constructor(readonly id: string) {}
}

/** What `schemaOf` gives. The compiler writes the schema in as its argument, unless the type is a plain reply's. */
export class Carried {
  readonly schema?: object;

  constructor(text?: string) {
    this.schema = text === undefined ? undefined : JSON.parse(text);
  }
}

/** An agent whose asks are stamped by the caller. `more` is added to the arguments of the call. */
export interface Conversation {
  index: number;
  ask<T>(text: string, where: Where, more?: object): Promise<T>;
  cancel(where: Where): void;
}

export type Converse = (name: string | undefined, persona: string | AgentPersona | undefined, where: Where, marks?: object) => Conversation;

/**
 * Gives the agents of one scope. With a `prefix`, even an empty one, names begin with that and need not be unique.
 * Equal asks are then told apart by the scope's `invocation`, their models, and any other `marks`.
 */
export function conversations(wire: Wire): (prefix?: string, invocation?: string) => Converse {
  let started = 0;
  return (prefix, invocation) => (name, given, where, marks) => {
    const persona: AgentPersona = typeof given === "string" ? { system: given } : (given ?? {});
    const index = started++;
    const asked: number[] = [];
    const model = persona.model instanceof NamedModel ? persona.model.id : persona.model;
    wire.note("agent", {
      name: prefix && name && typeof name === "string" ? prefix + name : name,
      alike: prefix === undefined ? undefined : true,
      marks: prefix === undefined ? undefined : { invocation, model, effort: persona.effort, ...marks },
      system: persona.system,
      tools: persona.tools,
      model,
      effort: persona.effort,
      webSearch: persona.budget?.webSearch,
      uses: Array.isArray(persona.uses) && persona.uses.every((one) => typeof one === "string") ? persona.uses : undefined,
      worktree: placeOf(persona.worktree),
    }, where);
    return {
      index,
      ask<T>(text: string, at: Where, more = {}) {
        const answer = wire.call<T>("ask", { agent: index, text, ...more }, at);
        asked.push(wire.made);
        return answer;
      },
      cancel(at) {
        wire.note("cancel", { agent: index }, at);
        // Rejecting here, not on the host's word, makes the outcome independent of timing.
        for (const n of asked.splice(0)) wire.cancel(n, `The script cancelled agent "${name ?? "(unnamed)"}".`);
      },
    };
  };
}

export function agentApi(wire: Wire, converse: Converse): typeof agent {
  return (name, persona) => {
    const conversation = converse(name, persona, wire.here());
    return {
      ask(text, opts) {
        const given = (opts as { schema?: unknown } | undefined)?.schema;
        return conversation.ask(text, wire.here(), { timeoutMs: opts?.timeoutMs, schema: given instanceof Carried ? given.schema : undefined });
      },
      cancel: () => conversation.cancel(wire.here()),
    };
  };
}
