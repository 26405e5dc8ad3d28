// How a script ends: with its return value, with what it threw, or with a failure that no branch took up.

import { describe } from "./values.ts";
import { type CallError, cancellations, failedAt, type Wire } from "./wire.ts";

const NOWHERE = { site: null, phase: null };
const UNHANDLED = "\nNothing awaited or caught this. Await the branch that it is in, or catch it.";
/** A failure takes a turn to pass through each `await`, so one may still be on its way as the script returns. */
const SETTLING_TURNS = 256;

const unhandled = new Map<unknown, unknown>();
const [remember, forget] = [unhandled.set.bind(unhandled), unhandled.delete.bind(unhandled)];

/** QuickJS calls this for a promise that is rejected with no handler, and again if it gets one. */
export function rejected(promise: unknown, reason: unknown, handled: boolean): void {
  if (handled) forget(promise);
  else if (!cancellations.has(reason as object)) remember(promise, reason);
}

export function fail(wire: Wire, error: unknown, remark = ""): void {
  const where = failedAt.get(error as object);
  try {
    const { code, message, stack } = Object(error) as CallError;
    const body = where
      ? { code, message: message + remark, stack: where.site === null ? stack : "" }
      : { code: "ScriptError", message: describe(error) + remark, stack };
    wire.note("throw", body, where ?? NOWHERE);
  } catch {
    wire.note("throw", { code: "ScriptError", message: "The script threw a value that cannot be described." }, NOWHERE);
  }
}

/** Only at the end is it known that nothing will handle a failure: a branch may be awaited long after it failed. */
function failIfUnhandled(wire: Wire): boolean {
  for (const error of unhandled.values()) {
    fail(wire, error, UNHANDLED);
    return true;
  }
  return false;
}

export async function finish(wire: Wire, result: unknown): Promise<void> {
  let send: () => void;
  try {
    send = wire.prepare("return", { result: result ?? null }, NOWHERE);
  } catch (error) {
    const message = `The script's return value cannot be written as JSON (${describe(error)}). Return plain data.`;
    return wire.note("throw", { code: "ScriptError", message }, NOWHERE);
  }
  for (let turn = 0; turn < SETTLING_TURNS; turn++) await undefined;
  if (!failIfUnhandled(wire)) send();
}

/** Nothing is left to deliver, although the script has not ended. A branch that failed is the likely cause. */
export function stall(wire: Wire, channels: string[]): void {
  if (!failIfUnhandled(wire)) wire.note("stuck", { channels }, NOWHERE);
}
