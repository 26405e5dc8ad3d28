// The order of a table's column: numbers by size, also where they are written in text, and empty cells last.

import { cell } from "./format.ts";
import type { Row } from "./model.ts";

// A dash within a word or a date is no minus sign.
const NUMBER = /((?:(?<![\w.])[-+])?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(?:\.\d+)?(?:e[-+]?\d+\b)?)/i;
const collator = new Intl.Collator(undefined, { numeric: true });

type Piece = { text: string; size: number };

/** Whether dots part whole numbers: as in 3.8.1, or as in 3.10 beside 3.9, which is no way to write decimals. */
function areVersions(values: unknown[]): boolean {
  const has = (pattern: RegExp) => values.some((value) => typeof value === "string" && pattern.test(value));
  return has(/\d\.\d+\.\d/) || (has(/^\D*[1-9]\d*\.[1-9]0$/) && has(/^\D*\d+\.[1-9]$/) && !has(/\.(0\d|\d{3})/));
}

const pieces = (value: unknown, number: RegExp): Piece[] =>
  cell(value).trim().split(number).map((text, index) => ({ text, size: index % 2 ? Number(text.replaceAll(",", "")) : NaN }));

function compare(a: Piece[], b: Piece[]): number {
  for (let index = 0; index < Math.min(a.length, b.length); index++) {
    const [one, other] = [a[index], b[index]];
    const order = Number(isNaN(one.size)) - Number(isNaN(other.size)) || one.size - other.size || collator.compare(one.text, other.text);
    if (order) return order;
  }
  return a.length - b.length;
}

export function sortedBy(rows: Row[], column: number, sign: number): Row[] {
  const number = areVersions(rows.map((row) => row[column])) ? /(\d+)/ : NUMBER;
  const keyed = rows.map((row) => ({ row, empty: Number(cell(row[column]) === ""), key: pieces(row[column], number) }));
  return keyed.sort((a, b) => a.empty - b.empty || sign * compare(a.key, b.key)).map(({ row }) => row);
}
