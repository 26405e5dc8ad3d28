// fanfold's own counts, times and costs as people read them. A script's values are never rounded or grouped.

import type { Field, Usage } from "./model.ts";

const whole = new Intl.NumberFormat("en");
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const dated = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const count = (value: number): string => whole.format(value);
export const compact = (value: number): string => brief.format(value);
export const plural = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const date = (seconds: number): string => (Number.isFinite(seconds) ? dated.format(seconds * 1000) : "");

export function money(dollars: number | null): string {
  if (dollars === null) return "unknown";
  if (dollars >= 0.1 || dollars === 0) return `$${dollars.toFixed(2)}`;
  return dollars >= 1e-4 ? `$${Number(dollars.toPrecision(2))}` : "<$0.0001";
}

export function duration(seconds: number): string {
  if (seconds < 0.9995) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 59.5) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  const rounded = Math.round(seconds);
  const [large, small, units] = rounded < 3600 ? [rounded / 60, rounded % 60, ["min", "s"]] : [rounded / 3600, Math.floor(rounded / 60) % 60, ["h", "min"]];
  return `${Math.floor(large)} ${units[0]}${small ? ` ${small} ${units[1]}` : ""}`;
}

export const size = (bytes: number): string =>
  bytes < 1024 ? plural(bytes, "byte") : bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;

export const tokensIn = (usage: Usage): number => usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;
export const cell = (value: unknown): string => (value == null ? "" : typeof value === "string" ? value : JSON.stringify(value));
export const heading = (field: Field): string => (field.label || field.field) + (field.unit ? ` (${field.unit})` : "");
export const shorten = (text: string, length: number): string => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
export const isRecord = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null && !Array.isArray(value);
