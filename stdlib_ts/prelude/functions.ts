// The embedder's functions, as `host` has them.

import { canonical } from "./values.ts";
import type { Wire } from "./wire.ts";

/** `functions` says of each whether it has effects. */
export function functionApi(wire: Wire, functions: Record<string, boolean>): object {
  const made = new Map<string, { count: number; failed: number[] }>();

  /** Calls with the same arguments are numbered, and each number happens one time. A retry has that of the call that failed. */
  async function act(name: string, given: object): Promise<unknown> {
    const [where, key] = [wire.here(), name + canonical(given)];
    const alike = made.get(key) ?? made.set(key, { count: 0, failed: [] }).get(key)!;
    const turn = alike.failed.pop() ?? ++alike.count;
    try {
      return await wire.call("function", { name, given, turn }, where);
    } catch (error) {
      alike.failed.push(turn);
      throw error;
    }
  }

  return Object.fromEntries(Object.entries(functions).map(([name, acts]) => [
    name,
    (given?: object) => (acts ? act(name, given ?? {}) : wire.call("function.read", { name, given: given ?? {} })),
  ]));
}
