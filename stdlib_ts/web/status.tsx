// A run's status, and beside it whatever that alone would hide.

import { plural } from "./format.ts";
import type { Outline } from "./model.ts";
import { href, type Route } from "./route.ts";
import { exported } from "./source.ts";
import { Pill } from "./widgets.tsx";

interface Concern { tone: string; text: string; to: Partial<Route> }

export function concernsOf(run: Outline): Concern[] {
  const all: [number, Concern][] = [
    [run.waitingQuestions, { tone: "asking", text: `${plural(run.waitingQuestions, "question")} waiting`, to: {} }],
    [run.failedVerifications, { tone: "failed", text: `${plural(run.failedVerifications, "verification")} not passed`, to: {} }],
    [run.failedCalls, { tone: "failed", text: `${plural(run.failedCalls, "call")} failed`, to: { tab: "calls", show: "failed" } }],
    [run.uncheckedCalls, { tone: "unchecked", text: `${plural(run.uncheckedCalls, "result")} unchecked`, to: { tab: "calls", show: "unchecked" } }],
  ];
  return all.filter(([count]) => count > 0).map(([, concern]) => concern);
}

export const statusOf = (run: Outline): string => run.status + (run.cause ? `: ${run.cause}` : "");

export function Status({ run }: { run: Outline }) {
  const tone = { running: "running", completed: concernsOf(run).length ? "stopped" : "done", errored: "failed", stopped: "stopped" }[run.status];
  return <Pill tone={tone}>{statusOf(run)}</Pill>;
}

export const Concerns = ({ run, linked }: { run: Outline; linked?: boolean }) => (
  <>
    {concernsOf(run).map(({ tone, text, to }) => {
      const pill = <Pill tone={tone}>{text}</Pill>;
      return linked ? <a href={href({ run: run.runId, tab: "", ...to })}>{pill}</a> : pill;
    })}
  </>
);

/** How long it has been going, less the time that it lay stopped. */
export const runningTime = (run: Outline, now: number): number => now - run.startedAt - run.pausedSeconds;

export const RunLink = ({ id }: { id: string }) => (exported ? <code>{id}</code> : <a href={href({ run: id, tab: "" })}><code>{id}</code></a>);
