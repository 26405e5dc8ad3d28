// Where calls fall on the time axis, and in which lane.

import type { Call, Page, Stretch } from "./model.ts";

export interface Scale {
  /** From 0 to 100. */
  at(time: number): number;
  ticks: { at: number; seconds: number }[];
  /** Long stretches with nothing running, as between a stop and a resume. The axis leaves them out. */
  pauses: { at: number; seconds: number }[];
}

const STEPS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200, 86_400];
const PAUSE_SECONDS = 60;

/** When it really ran. An ask or a command does not while it waits for its turn, for an answer or for a resume. */
export function stretches(call: Call, now: number): Stretch[] {
  const [end, start] = [call.ended ?? now, call.began ?? (call.kind === "ask" || call.kind === "run" || call.from ? undefined : call.made)];
  return [...(call.earlier ?? []), ...(start === undefined ? [] : [[Math.min(start, end), end] as Stretch])];
}

/** For how long it ran, if it ever did. */
export function timeOf(call: Call, now: number): number | undefined {
  const all = stretches(call, now);
  return all.length ? all.reduce((sum, [start, end]) => sum + end - start, 0) : undefined;
}

export function scaleOf({ calls, run, now }: Page): Scale {
  const gaps: Stretch[] = [];
  let reached = run.startedAt;
  // A question that waited overnight is a pause too.
  const spans = calls.flatMap((call): Stretch[] => [[call.made, call.made], ...(call.kind === "askUser" || call.kind === "hole" ? [] : stretches(call, now))]).sort((a, b) => a[0] - b[0]);
  for (const [start, end] of [...spans, [now, now]]) {
    if (start - reached > PAUSE_SECONDS) gaps.push([reached, start]);
    reached = Math.max(reached, end);
  }
  const worked = (time: number) => gaps.reduce((sum, [from, to]) => sum - Math.max(0, Math.min(time, to) - from), time - run.startedAt);
  const length = Math.max(worked(reached), 0.01);
  const at = (time: number) => Math.min(100, Math.max(0, (100 * worked(time)) / length));
  const step = STEPS.find((each) => length / each <= 7) ?? 86_400 * Math.ceil(length / 86_400 / 7);
  return {
    at,
    ticks: Array.from({ length: Math.floor((0.94 * length) / step) + 1 }, (_, index) => ({ at: (100 * index * step) / length, seconds: index * step })),
    pauses: gaps.map(([from, to]) => ({ at: at(from), seconds: to - from })),
  };
}

export interface Bar { call: Call; left: number; width: number; lane: number }

/** Calls that ran side by side get different lanes. Past `most` lanes they share. A reused call did not run. */
export function pack(calls: Call[], scale: Scale, now: number, most: number): { bars: Bar[]; lanes: number } {
  const spans = calls.flatMap((call) => stretches(call, now).map((stretch) => [call, ...stretch] as const)).sort((a, b) => a[1] - b[1]);
  const free: number[] = [];
  const bars = spans.map(([call, start, end], index) => {
    // The lane that was freed last, so that a call lies after the one that it waited for.
    let lane = free.reduce((best, time, each) => (time <= start && (best < 0 || time > free[best]) ? each : best), -1);
    if (lane < 0) lane = free.length < most ? free.length : index % most;
    free[lane] = Math.max(free[lane] ?? 0, end);
    const left = scale.at(start);
    return { call, left, width: scale.at(end) - left, lane };
  });
  return { bars, lanes: free.length };
}

/** The most that ran at one time. */
export function peakOf(calls: Call[], now: number): number {
  const spans = calls.flatMap((call) => stretches(call, now)).filter(([start, end]) => end > start).sort((a, b) => a[0] - b[0]);
  const ends = Float64Array.from(spans, ([, end]) => end).sort();
  let [peak, over] = [0, 0];
  spans.forEach(([start], index) => {
    while (ends[over] <= start) over++;
    peak = Math.max(peak, index + 1 - over);
  });
  return peak;
}
