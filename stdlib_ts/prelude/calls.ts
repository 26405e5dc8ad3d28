// The parts of the script API that are each one message to the host.

import { describe } from "./values.ts";
import type { Wire } from "./wire.ts";
import { placeOf } from "./worktrees.ts";

export function commandArgs(cmd: string, argv: readonly string[] | undefined, opts: WorldRunOptions | undefined): object {
  const { timeoutMs, output, cwd, env, stdin, once, worktree } = opts ?? {};
  return { cmd, args: argv ?? [], timeoutMs, output, cwd, env, stdin, once, worktree: placeOf(worktree) };
}

export function hostCalls(wire: Wire) {
  const say = (...values: unknown[]): void => {
    const where = wire.here();
    wire.note("log", { message: values.map(describe).join(" ") }, where);
  };
  const dashboard = (kind: string) => (id: string, spec: object) => wire.note("dashboard", { kind, id, spec }, wire.here());

  return {
    world: {
      run: (cmd, argv, opts) => wire.call("run", commandArgs(cmd, argv, opts)),
    } satisfies typeof world,
    files: {
      glob: (pattern) => wire.call("glob", { pattern }),
      grep: (pattern, glob) => wire.call("grep", { pattern, glob }),
      read: (path) => wire.call("read", { path }),
      exists: (path) => wire.call("exists", { path }),
      write: (path, content) => wire.call("write", { path, content }).then(() => {}),
      remove: (path) => wire.call("remove", { path }).then(() => {}),
    } satisfies typeof files,
    git: {
      changedFiles: (base) => wire.call("git.changedFiles", { base }),
      diff: (base, path) => wire.call("git.diff", { base, path }),
      status: () => wire.call("git.status", {}),
      log: (count) => wire.call("git.log", { count }),
    } satisfies typeof git,
    artifact: {
      markdown: (id, content, opts) => wire.call("artifact.markdown", { ...opts, id, content }),
      file: (id, path, opts) => wire.call("artifact.file", { ...opts, id, path }),
      chart: dashboard("chart"),
      table: dashboard("table"),
      metrics: dashboard("metrics"),
      board: dashboard("board"),
    } satisfies typeof artifact,
    async hole(name: string, ...rest: unknown[]): Promise<unknown> {
      const [where, named] = [wire.here(), rest.filter(Array.isArray).find(([only]) => only === name)];
      const body = named?.[1] ?? rest.find((part) => typeof part === "function");
      return body ? body() : wire.call("hole", { name, prompt: Array.isArray(rest[0]) ? undefined : rest[0] }, where);
    },
    askUser: (question: string) => wire.call("askUser", { question }),
    sleep: (ms: number) => wire.call("sleep", { ms }).then(() => {}),
    log: (message: string) => say(message),
    console: { log: say, info: say, warn: say, error: say, debug: say } satisfies typeof console,
    report(item: unknown, artifactId?: string): void {
      wire.note("report", { item: item ?? null, artifact: artifactId }, wire.here());
    },
    /** The compiled script hands the returned title to the calls that this phase governs. */
    phase(name: string): string {
      wire.note("phase", { name: (wire.latestPhase = String(name)) }, wire.here());
      return wire.latestPhase;
    },
  };
}
