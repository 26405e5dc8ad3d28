// Worktrees as a script sees them. The host knows each by its name.

import type { Wire } from "./wire.ts";

/** What a call sends for its `worktree` option. Anything but a worktree is sent as invalid, never as the workspace. */
export function placeOf(tree: Worktree | undefined): string | false | undefined {
  if (tree === undefined) return undefined;
  return typeof tree?.name === "string" ? tree.name : false;
}

export function worktreeApi(wire: Wire, prefix = "", forOneAsk?: true): typeof worktree {
  return async (own, opts) => {
    const name = prefix && typeof own === "string" ? prefix + own : own;
    const { link, setup, cpus, memory } = opts ?? {};
    const command = typeof setup === "string" ? ["sh", "-c", setup] : setup;
    await wire.call("worktree", { name, link: link ?? [], setup: command, cpus, memory, forOneAsk });
    return Object.freeze<Worktree>({
      name,
      read: (path) => wire.call("read", { path, worktree: name }),
      diff: () => wire.call("worktree.diff", { worktree: name }),
      merge: () => wire.call("worktree.merge", { name }),
      discard: () => wire.call("worktree.discard", { name }).then(() => {}),
    });
  };
}
