// Any JSON value, laid out for reading: fields as a list, and like records as a table.

import { useMemo, useState } from "preact/hooks";
import { Code, Json } from "./code.tsx";
import { cell, isRecord, shorten } from "./format.ts";
import type { Row } from "./model.ts";
import { sortedBy } from "./sorting.ts";
import { useFirst, usePaged } from "./widgets.tsx";

const LONG = 600;

export function Scalar({ value }: { value: unknown }) {
  const [whole, setWhole] = useState(false);
  if (typeof value === "boolean") return <span class={`flag ${value}`}>{String(value)}</span>;
  if (typeof value === "number") return <span class="number">{String(value)}</span>;
  if (value == null) return <span class="faint">–</span>;
  const text = cell(value).replace(/\r\n?/g, "\n");
  if (text.length <= LONG) return <span class="text">{text}</span>;
  return whole ? <Code text={text} /> : <span class="text">{shorten(text, LONG)} <button class="more" onClick={() => setWhole(true)}>Show all</button></span>;
}

export function Table({ headings, rows }: { headings: string[]; rows: Row[] }) {
  const [order, setOrder] = useState<[column: number, sign: number]>();
  const sorted = useMemo(() => (order ? sortedBy(rows, ...order) : rows), [rows, order]);
  const [shown, pager] = usePaged(sorted, 50, String(order));
  const align = headings.map((_, column) => (typeof shown.find((row) => row[column] != null)?.[column] === "number" ? "right" : ""));
  return (
    <>
      <div class="scroll">
        <table class="data">
          <thead>
            <tr>
              {headings.map((text, column) => {
                const sign = order?.[0] === column ? order[1] : 0;
                return (
                  <th class={align[column]} aria-sort={sign ? (sign > 0 ? "ascending" : "descending") : undefined}>
                    <button onClick={() => setOrder(sign < 0 ? undefined : [column, sign ? -1 : 1])}>{text}</button>
                  </th>
                );
              })}
            </tr>
          </thead>
          <tbody>{shown.map((row) => <tr>{row.map((value, column) => <td class={align[column]}><Scalar value={value} /></td>)}</tr>)}</tbody>
        </table>
      </div>
      {pager}
    </>
  );
}

function List({ items, depth }: { items: unknown[]; depth: number }) {
  const [shown, more] = useFirst(items, 12);
  const table = useMemo(() => {
    if (!items.every(isRecord)) return undefined;
    const headings = [...new Set(items.flatMap(Object.keys))];
    const flat = headings.length > 0 && headings.length <= 8 && items.every((item) => Object.values(item).every((value) => typeof value !== "object" || !value));
    return flat && { headings, rows: items.map((item) => headings.map((key) => (Object.hasOwn(item, key) ? item[key] : null))) };
  }, [items]);
  if (table) return <Table {...table} />;
  return <><ul class="items">{shown.map((item) => <li><Value value={item} depth={depth + 1} /></li>)}</ul>{more}</>;
}

function Fields({ record, depth }: { record: object; depth: number }) {
  const [shown, more] = useFirst(Object.entries(record), 30);
  const nests = (value: unknown) => (Array.isArray(value) ? value.some(isRecord) : isRecord(value));
  return <><dl class="fields">{shown.map(([key, value]) => <div class={nests(value) ? "nested" : ""}><dt>{key}</dt><dd><Value value={value} depth={depth + 1} /></dd></div>)}</dl>{more}</>;
}

export function Value({ value, depth = 0 }: { value: unknown; depth?: number }) {
  if (typeof value !== "object" || !value) return <Scalar value={value} />;
  if (!Object.keys(value).length) return <span class="faint">none</span>;
  if (depth > 3) return <Json value={value} />;
  return Array.isArray(value) ? <List items={value} depth={depth} /> : <Fields record={value} depth={depth} />;
}
