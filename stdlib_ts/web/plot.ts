// What a chart draws: its series as points, its labels, and the range of a log axis. views/plots.py says what is left out.

import { cell, heading } from "./format.ts";
import type { Artifact, Row } from "./model.ts";

export interface Point { x: number; y: number }
export interface Series { name: string; baseline: boolean; points: Point[] }
/** With `labels`, a point's x is an index into them. */
export interface Plot { labels?: string[]; series: Series[] }

function asNumber(value: unknown): number | undefined {
  const found = typeof value === "number" || (typeof value === "string" && /^\s*[-+]?[\d.]+(e[-+]?\d+)?\s*$/i.test(value)) ? Number(value) : NaN;
  return Number.isFinite(found) ? found : undefined;
}

/** One row for each x, with the latest value of each series. */
function merged(rows: Row[]): Row[] {
  const byLabel = new Map<string, Row>();
  for (const row of rows) byLabel.set(cell(row[0]), row.map((value, index) => value ?? byLabel.get(cell(row[0]))?.[index]));
  return [...byLabel.values()];
}

export function plotOf({ spec, fields }: Artifact, given: Row[]): Plot {
  let rows = given.filter(([x]) => x != null);
  // Text that a number would not give back, such as "3.10" or "007", is a label.
  const numeric = spec.type !== "bar" && rows.every(([x]) => asNumber(x) !== undefined && String(Number(x)) === String(x));
  if (numeric) rows = rows.toSorted((a, b) => Number(a[0]) - Number(b[0]));
  if (spec.type === "bar") rows = merged(rows);
  const places = new Map([...new Set(numeric ? [] : rows.map(([x]) => cell(x)))].map((label, index) => [label, index]));
  const series = fields.slice(1).map((field, index) => {
    const baseline = spec.baseline !== undefined && index === fields.length - 2;
    const values = rows.map((row) => asNumber(row[index + 1]));
    // A baseline holds until another is reported.
    let level = values.find((value) => value !== undefined);
    const points = rows.flatMap(([x], at) => {
      const y = baseline ? (level = values[at] ?? level) : values[at];
      return y === undefined || (spec.scale === "log" && y <= 0) ? [] : [{ x: numeric ? Number(x) : (places.get(cell(x)) as number), y }];
    });
    return { name: heading(field), baseline, points };
  });
  return { labels: numeric ? undefined : [...places.keys()], series };
}

export function extent({ series }: Plot): [low: number, high: number] {
  const values = series.flatMap(({ points }) => points.map(({ y }) => y));
  return [values.reduce((a, b) => Math.min(a, b), Infinity), values.reduce((a, b) => Math.max(a, b), -Infinity)];
}

/** Round numbers from below the least value, so that even its bar has a length, to the greatest or above. */
export function logTicks([low, high]: [number, number]): number[] {
  const [first, last] = [Math.max(-323, Math.floor(Math.log10(low)) - 1), Math.min(308, Math.ceil(Math.log10(high)))];
  const [stride, steps] = [Math.ceil((last - first) / 8), high / low < 100 ? [1, 2, 5] : [1]];
  const powers = Array.from({ length: Math.ceil((last - first) / stride) + 1 }, (_, index) => Math.min(308, first + index * stride));
  const ticks = powers.flatMap((power) => steps.map((step) => Number(`${step}e${power}`))).filter(Number.isFinite);
  const top = ticks.findIndex((tick) => tick >= high);
  return ticks.slice(Math.max(0, ticks.findLastIndex((tick) => tick < low * 0.9)), top < 0 ? undefined : top + 1);
}

/** In lines of at most `length` characters, broken after a slash or a space where there is one. */
export function wrapped(label: string, length: number): string[] {
  const whole = label.length > 300 ? `${label.slice(0, 100)}…${label.slice(-199)}` : label;
  return whole.match(new RegExp(`.{1,${length}}$|.{0,${length - 1}}[/\\\\ ]|.{1,${length}}`, "gsu")) ?? [""];
}

/** Each that is too long keeps the part where it differs from its neighbours. */
export function toldApart(labels: string[], length: number): string[] {
  return labels.map((label, at) => {
    if (label.length <= length) return label;
    const shared = Math.max(...[labels[at - 1], labels[at + 1]].map((other = "") => label.split("").findIndex((letter, index) => letter !== other[index])));
    const start = Math.min(Math.max(0, shared - (length >> 1)), label.length - length);
    return `${start ? "…" : ""}${label.slice(start, start + length)}${start + length < label.length ? "…" : ""}`;
  });
}
