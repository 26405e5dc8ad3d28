// The chart dashboard.

import { BarController, BarElement, CategoryScale, Chart, type ChartConfiguration, Legend, LinearScale, LineController, LineElement, LogarithmicScale, PointElement, Tooltip } from "chart.js";
import { createContext } from "preact";
import { useContext, useEffect, useRef } from "preact/hooks";
import { cell, heading, plural, shorten } from "./format.ts";
import type { Artifact, Row } from "./model.ts";

Chart.register(BarController, BarElement, CategoryScale, Legend, LinearScale, LineController, LineElement, LogarithmicScale, PointElement, Tooltip);

/** A canvas cannot follow the style sheet, so it has to be told. */
export const ThemeContext = createContext("light");

const asNumber = (value: unknown): number | null =>
  typeof value === "number" ? value : typeof value === "string" && value.trim() && Number.isFinite(+value) ? +value : null;

function configure({ spec, fields }: Artifact, given: Row[], style: CSSStyleDeclaration): ChartConfiguration<"line" | "bar", { x: number; y: number | null }[]> {
  const colour = (name: string) => style.getPropertyValue(`--${name}`).trim();
  const [bars, dots] = [spec.type === "bar", spec.type === "scatter"];
  let rows = given.filter(([x]) => x != null);
  const numeric = !bars && rows.every(([x]) => asNumber(x) !== null);
  if (numeric) rows = rows.toSorted((a, b) => Number(a[0]) - Number(b[0]));
  if (bars) rows = [...new Map(rows.map((row) => [cell(row[0]), row])).values()];
  const places = new Map([...new Set(numeric ? [] : rows.map(([x]) => cell(x)))].map((label, index) => [label, index]));
  const datasets = fields.slice(1).map((field, index) => {
    const baseline = spec.baseline !== undefined && index === fields.length - 2;
    const ink = colour(baseline ? "soft" : `series-${index % 6}`);
    // A baseline holds until another is reported.
    let level = baseline ? (rows.map((row) => asNumber(row[index + 1])).find((value) => value !== null) ?? null) : null;
    const data = rows.map((row) => {
      const y = asNumber(row[index + 1]);
      return { x: numeric ? Number(row[0]) : (places.get(cell(row[0])) as number), y: baseline ? (level = y ?? level) : y };
    });
    const shape = baseline
      ? { type: "line" as const, borderDash: [5, 4], borderWidth: 1.5, pointRadius: 0, order: -1 }
      : { borderWidth: bars ? 0 : 2, borderRadius: 3, maxBarThickness: 44, showLine: !dots, pointRadius: rows.length <= 60 ? 3 : dots ? 1.5 : 0 };
    return { label: heading(field), data, borderColor: ink, backgroundColor: ink, spanGaps: true, ...shape };
  });
  const [color, font] = [colour("soft"), { family: style.fontFamily, size: 12 }];
  const axis = (text: string) => ({ title: { display: text !== "", text: shorten(text, 80), color, font }, border: { display: false }, grid: { color: colour("line") }, ticks: { color, font, maxTicksLimit: 7 } });
  const [x, single] = [axis(heading(fields[0])), datasets.length === (spec.baseline ? 2 : 1)];
  const integers = numeric && rows.every(([value]) => Number.isInteger(Number(value)));
  return {
    type: bars ? "bar" : "line",
    data: { labels: [...places.keys()].map((label) => shorten(label, 40)), datasets },
    options: {
      animation: false,
      parsing: false,
      maintainAspectRatio: false,
      interaction: { mode: dots ? "nearest" : "index", intersect: false },
      plugins: { legend: { display: datasets.length > 1, align: "end", labels: { color, font, usePointStyle: true, boxHeight: 7 } } },
      scales: {
        x: { ...x, type: numeric ? "linear" : "category", grid: { display: false }, ticks: { ...x.ticks, maxTicksLimit: numeric ? 10 : 30, precision: integers ? 0 : undefined } },
        y: { ...axis(single ? datasets[0].label : ""), type: spec.scale === "log" ? "logarithmic" : "linear" },
      } as never,
    },
  };
}

export function ChartView({ artifact, rows }: { artifact: Artifact; rows: Row[] }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const theme = useContext(ThemeContext);
  useEffect(() => {
    const element = canvas.current as HTMLCanvasElement;
    const chart = new Chart(element, configure(artifact, rows, getComputedStyle(element)));
    return () => chart.destroy();
  }, [JSON.stringify(artifact.spec), rows, theme]);
  const label = `${artifact.title}: ${artifact.fields.slice(1).map(heading).join(", ")} by ${heading(artifact.fields[0])}, ${plural(rows.length, "point")}`;
  return <div class="plot"><canvas ref={canvas} role="img" aria-label={label} /></div>;
}
