// Where data comes from: the server, or in an exported page the file itself.

import { useEffect, useState } from "preact/hooks";

/** An exported page holds one run, which never changes and cannot be acted on. */
export const exported = document.getElementById("data:page") !== null;

/**
 * A command's colours are dropped. Other control characters, and those that reorder the text around them, are spelled
 * out, so that nothing reads as other than it is.
 */
export const visible = (text: string): string =>
  text.replace(/\x1b\[[\d;]*m/g, "").replace(/[\0-\x07\x0b\x0e-\x1f\u202a-\u202e\u2066-\u2069]/g, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** The same for every string in JSON, which the server writes in ASCII. */
export const parse = <T>(json: string): T =>
  JSON.parse(json.replace(/\\\\|\\u001b\[[\d;]*m|\\u(?:00[01].|202[a-e]|206[6-9])/g, (found) => (found.length === 2 ? found : found.length === 6 ? `\\${found}` : "")));

/** A reply that takes longer than the first is said to be late, and one that takes the second is given up. */
const [LATE_MS, LOST_MS, LONGEST_REST_MS] = [4000, 60_000, 3000];
const LATE = "The server is slow to answer, so this page may be out of date. It goes on trying.";

class Unreachable extends Error {}

async function fetched(path: string, body?: object): Promise<string> {
  if (exported) {
    return document.getElementById(`data:${path.replace(/^runs\/[^/]*\/|\?.*/g, "")}`)?.textContent ?? '{"problem": "It is not in this file."}';
  }
  const init = body && { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const reply = fetch(path, { ...init, signal: AbortSignal.timeout(LOST_MS) }).then(async (response) => [response.headers.get("Content-Type"), await response.text()] as const);
  const [type, text] = await reply.catch((error: Error) => {
    const late = body ? "The server has not answered. Look at the run before you try again." : LATE;
    throw new Unreachable(error.name === "TimeoutError" ? late : "The server has gone. Start `fanfold ui` again, and open the address that it prints.");
  });
  if (type !== "application/json") throw new Error(text);
  return text;
}

export async function load<T>(path: string, body?: object): Promise<T> {
  const value = parse<T & { problem?: string }>(await fetched(path, body));
  if (value.problem) throw new Error(value.problem);
  return value;
}

export interface Loaded<T> { value?: T; problem?: string }

/** Calls `next` once for each `key`, and again after `every(value)` milliseconds for as long as that gives a number. */
export function useFollowed<T>(key: string, next: (held: T | undefined) => Promise<T>, every: (value: T | undefined) => number | false, again?: unknown): Loaded<T> {
  const [state, setState] = useState<Loaded<T> & { key?: string }>({});
  useEffect(() => {
    let held = state.key === key ? state.value : undefined;
    let [over, timer] = [false, 0];
    async function turn(): Promise<void> {
      const start = performance.now();
      let failure: Error | undefined;
      timer = setTimeout(() => setState({ key, value: held, problem: LATE }), LATE_MS);
      try {
        held = await next(held);
      } catch (error) {
        failure = error as Error;
      }
      if (over) return;
      clearTimeout(timer);
      const problem = failure?.message;
      setState((old) => (old.key === key && old.value === held && old.problem === problem ? old : { key, value: held, problem }));
      const wait = !exported && (every(held) || (failure instanceof Unreachable && LONGEST_REST_MS));
      // The slower a reply, the longer the rest, so that watching never starves the run.
      const rest = Math.min(3 * (performance.now() - start), LONGEST_REST_MS);
      if (wait) timer = setTimeout(turn, Math.max(document.hidden ? LONGEST_REST_MS : wait, rest));
    }
    void turn();
    return () => {
      over = true;
      clearTimeout(timer);
    };
  }, [key, again]);
  return state.key === key ? state : {};
}

/** Loads once, or every so many milliseconds. */
export const useLoaded = <T>(path: string, every: number | false = false): Loaded<T> =>
  useFollowed(path, () => load<T>(path), () => every, every);

function bytesOf(base64: string): Uint8Array<ArrayBuffer> {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

function decoded(base64: string): string {
  const bytes = bytesOf(base64);
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()] ?? "utf-8";
  return new TextDecoder(encoding).decode(bytes);
}

export const textOf = (base64: string): string => visible(decoded(base64));
export const isBinary = (base64: string): boolean => decoded(base64.slice(0, 8000)).includes("\0");

/** The type is fixed, since a blob has this page's origin and must never be shown as a document. */
export function download(name: string, base64: string): void {
  const href = URL.createObjectURL(new Blob([bytesOf(base64)], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}
