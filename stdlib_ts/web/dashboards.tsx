// Boards, tables, metrics and charts, drawn from the rows that the server has folded.

import { useMemo, useState } from "preact/hooks";
import { ChartView } from "./chart.tsx";
import { cell, count, heading, plural } from "./format.ts";
import type { Artifact, Row } from "./model.ts";
import { Scalar, Table } from "./values.tsx";
import { Card, Empty, useFirst } from "./widgets.tsx";

interface Props { artifact: Artifact; rows: Row[] }

function Column({ artifact: { spec, fields }, rows, name, index }: Props & { name: string; index: number }) {
  const [shown, more] = useFirst(rows, 8);
  const at = (path?: string) => fields.findIndex(({ field }) => field === path);
  const [key, title, details] = [at(spec.key), at(spec.cardTitle || spec.key), spec.detail ?? []];
  return (
    <div class="column" role="group" aria-label={name}>
      <h3><i class="dot" style={{ "--tone": `var(--series-${index % 6})` }} /><span>{name}</span><b>{count(rows.length)}</b></h3>
      {shown.map((row) => (
        <article>
          <strong><Scalar value={row[title] ?? row[key]} /></strong>
          {title !== key && row[title] != null && <small><Scalar value={row[key]} /></small>}
          <p>
            {details.map((field, n) => {
              const value = row[fields.length - details.length + n];
              return value != null && <span><em>{field.label || field.field}</em> <Scalar value={value} />{field.unit && ` ${field.unit}`}</span>;
            })}
          </p>
        </article>
      ))}
      {more}
    </div>
  );
}

function Board({ artifact, rows }: Props) {
  const groups = useMemo(() => Map.groupBy(rows, ([status]) => cell(status)), [rows]);
  // A status that the script did not declare gets a column too, so that no card is lost.
  const [names, more] = useFirst([...new Set([...(artifact.spec.columns as string[]), ...groups.keys()])], 12);
  return <><div class="board">{names.map((name, index) => <Column key={name} artifact={artifact} rows={groups.get(name) ?? []} name={name || "no status"} index={index} />)}</div>{more}</>;
}

const Metrics = ({ artifact, rows }: Props) => (
  <dl class="metrics">
    {artifact.fields.map((field, index) => (
      <div><dt>{field.label || field.field}</dt><dd><Scalar value={rows[0]?.[index]} />{field.unit && <small> {field.unit}</small>}</dd></div>
    ))}
  </dl>
);

export function Dashboard({ artifact, rows }: Props) {
  const [asTable, setAsTable] = useState(false);
  const { kind, title, description, fields } = artifact;
  const note = description || (kind === "metrics" ? "" : plural(rows.length, { board: "card", chart: "item" }[kind as string] ?? "row"));
  const tools = (kind === "chart" || kind === "board") && <button aria-pressed={asTable} onClick={() => setAsTable(!asTable)}>Table</button>;
  return (
    <Card title={title} note={note} tools={tools} kind={kind === "chart" ? "half" : ""}>
      {kind === "metrics" ? <Metrics artifact={artifact} rows={rows} />
        : kind === "board" && !asTable ? <Board artifact={artifact} rows={rows} />
        : !rows.length ? <Empty>Nothing has been reported to it.</Empty>
        : kind === "chart" && !asTable ? <ChartView artifact={artifact} rows={rows} />
        : <Table headings={fields.map(heading)} rows={rows} />}
    </Card>
  );
}
