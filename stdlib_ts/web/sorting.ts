// The order of a table's column: numbers by size, also where they are written in text, and empty cells last.

import { cell } from "./format.ts";
import type { Row } from "./model.ts";

// The first form is a version, which is not a decimal. A dash within a word or a date is no minus sign.
const NUMBER = /(\d+(?:\.\d+){2,}|(?:(?<![\w.])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(?:\.\d+)?(?:e[-+]?\d+\b)?)/i;
const collator = new Intl.Collator(undefined, { numeric: true });

type Piece = { text: string; size: number };

const pieces = (value: unknown): Piece[] =>
  cell(value).trim().split(NUMBER).map((text, index) => ({ text, size: index % 2 ? Number(text.replaceAll(",", "")) : NaN }));

function compare(a: Piece[], b: Piece[]): number {
  for (let index = 0; index < Math.min(a.length, b.length); index++) {
    const [one, other] = [a[index], b[index]];
    const order = Number(isNaN(one.size)) - Number(isNaN(other.size)) || one.size - other.size || collator.compare(one.text, other.text);
    if (order) return order;
  }
  return a.length - b.length;
}

export function sortedBy(rows: Row[], column: number, sign: number): Row[] {
  const keyed = rows.map((row) => ({ row, empty: Number(cell(row[column]) === ""), key: pieces(row[column]) }));
  return keyed.sort((a, b) => a.empty - b.empty || sign * compare(a.key, b.key)).map(({ row }) => row);
}
