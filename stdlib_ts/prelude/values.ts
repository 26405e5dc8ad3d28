// Copying and describing a script's values.

import { plain } from "./wire.ts";

export function clone<T>(value: T, copies = new Map<unknown, unknown>()): T {
  if (typeof value === "function" || typeof value === "symbol") {
    throw new TypeError(`structuredClone cannot copy a ${typeof value}.`);
  }
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value) as T;
  const keep = <C>(copy: C): C & T => (copies.set(value, copy), copy as C & T);

  if (value instanceof Date) return keep(new Date(value.getTime()));
  if (value instanceof RegExp) return keep(new RegExp(value));
  if (value instanceof ArrayBuffer) return keep(value.slice(0));
  if (value instanceof DataView) return keep(new DataView(clone(value.buffer, copies), value.byteOffset, value.byteLength));
  if (ArrayBuffer.isView(value)) return keep((value as unknown as Uint8Array).slice());
  if (value instanceof Map) {
    const map = keep(new Map());
    for (const [key, item] of value) map.set(clone(key, copies), clone(item, copies));
    return map;
  }
  if (value instanceof Set) {
    const set = keep(new Set());
    for (const item of value) set.add(clone(item, copies));
    return set;
  }
  const copy = keep(Array.isArray(value) ? new Array(value.length) : value instanceof Error ? blankError(value) : {});
  if (value instanceof Error && "cause" in value) {
    Object.defineProperty(copy, "cause", { value: clone(value.cause, copies), writable: true, configurable: true });
  }
  for (const [key, item] of Object.entries(value)) {
    // Plain assignment would treat a key named __proto__ as the prototype.
    Object.defineProperty(copy, key, { value: clone(item, copies), writable: true, enumerable: true, configurable: true });
  }
  return copy;
}

function blankError(like: Error): Error {
  const kinds = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];
  return new (kinds.find((kind) => like instanceof kind) ?? Error)(like.message);
}

/** JSON that does not depend on the order of keys. */
export function canonical(value: unknown): string {
  const sorted = (key: string, part: unknown) => {
    const whole = plain(key, part);
    return whole && typeof whole === "object" && !Array.isArray(whole) ? Object.fromEntries(Object.entries(whole).sort(([a], [b]) => (a < b ? -1 : 1))) : whole;
  };
  return JSON.stringify(value, sorted) ?? "";
}

/** Eight hex digits that stand for a JSON value in a name. Stored runs match on it. */
export function fingerprint(value: unknown): string {
  const text = canonical(value);
  let bits = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) bits = Math.imul(bits ^ text.charCodeAt(at), 0x01000193);
  return (bits >>> 0).toString(16).padStart(8, "0");
}

/** Any value as text, for a log line or an error message. */
export function describe(value: unknown): string {
  try {
    if (typeof value !== "object" || value === null || value instanceof Error) return String(value);
    return JSON.stringify(value, (key, part) => (typeof part === "bigint" ? `${part}n` : plain(key, part)));
  } catch {
    return Object.prototype.toString.call(value);
  }
}
