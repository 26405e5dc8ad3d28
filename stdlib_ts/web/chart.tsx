// The chart dashboard.

import { BarController, BarElement, CategoryScale, Chart, type ChartConfiguration, Legend, LinearScale, LineController, LineElement, LogarithmicScale, PointElement, type Scale, Tooltip } from "chart.js";
import { createContext } from "preact";
import { useContext, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { heading, plural, shorten } from "./format.ts";
import type { Artifact, Row } from "./model.ts";
import { extent, logTicks, type Plot, plotOf, type Point, toldApart, wrapped } from "./plot.ts";
import { usePaged, useSize } from "./widgets.tsx";

Chart.register(BarController, BarElement, CategoryScale, Legend, LinearScale, LineController, LineElement, LogarithmicScale, PointElement, Tooltip);

/** A canvas cannot follow the style sheet, so it has to be told. */
export const ThemeContext = createContext("light");

/** A bar whose label is longer lies on its side, where the label has room. */
const UPRIGHT_LABEL = 12;
const BARS_AT_ONCE = 30;

interface Layout { labels: (string | string[])[]; sideways: boolean; start: number }

/** A tick is a sum of steps, which is never quite round. */
const tickText = (value: number | string) => String(Number(Number(value).toPrecision(15)));

function configure({ spec, fields }: Artifact, plot: Plot, { labels, sideways, start }: Layout, style: CSSStyleDeclaration): ChartConfiguration<"line" | "bar", Point[]> {
  const colour = (name: string) => style.getPropertyValue(`--${name}`).trim();
  const [bars, dots] = [spec.type === "bar", spec.type === "scatter"];
  const [along, up] = sideways ? (["y", "x"] as const) : (["x", "y"] as const);
  const datasets = plot.series.map(({ name, baseline, points }, index) => {
    const ink = baseline || index < 6 ? colour(baseline ? "soft" : `series-${index}`) : `hsl(${(index * 137.5 + 260) % 360}, 60%, 48%)`;
    const data = sideways ? points.filter(({ x }) => x >= start && x < start + labels.length).map(({ x, y }) => ({ x: y, y: x - start })) : points;
    const shape = baseline
      ? { type: "line" as const, borderDash: [5, 4], borderWidth: 1.5, pointStyle: "line" as const, pointRotation: sideways ? 90 : 0, pointRadius: data.length > 1 ? 0 : 30, order: -1 }
      : { borderWidth: bars ? 0 : 2, borderRadius: 3, maxBarThickness: 44, minBarLength: 2, showLine: !dots, pointRadius: data.length <= 60 ? 3 : dots ? 1.5 : 0 };
    return { label: name, data, borderColor: ink, backgroundColor: ink, ...shape };
  });
  const [color, font] = [colour("soft"), { family: style.fontFamily, size: 12 }];
  const axis = (text: string, ticks: object) => ({ title: { display: text !== "", text: shorten(text, 80), color, font }, border: { display: false }, grid: { color: colour("line") }, ticks: { color, font, ...ticks } });
  const integers = plot.series.every(({ points }) => points.every(({ x }) => Number.isInteger(x)));
  const across = plot.labels
    ? { ...axis(sideways ? "" : heading(fields[0]), sideways ? { autoSkip: false } : { maxTicksLimit: 30 }), type: "category" }
    : { ...axis(heading(fields[0]), { maxTicksLimit: 10, precision: integers ? 0 : undefined, callback: tickText }), type: "linear", bounds: "data" };
  const [low, high] = extent(plot);
  const marks = spec.scale === "log" && logTicks([low, high]);
  const range = marks
    ? { type: "logarithmic", min: marks[0], max: Math.max(high, ...marks), afterBuildTicks: (scale: Scale) => (scale.ticks = marks.map((value) => ({ value }))) }
    : { type: "linear", suggestedMin: low, suggestedMax: high };
  const single = datasets.length === (spec.baseline ? 2 : 1);
  const told = ({ raw }: { raw: unknown }) => plot.labels?.[(raw as Point)[along] + start] ?? String((raw as Point).x);
  return {
    type: bars ? "bar" : "line",
    data: { labels, datasets },
    options: {
      animation: false,
      parsing: false,
      maintainAspectRatio: false,
      indexAxis: along,
      interaction: { mode: "nearest", axis: dots ? "xy" : along, intersect: false },
      plugins: {
        legend: { display: datasets.length > 1, align: "end", labels: { color, font, usePointStyle: true, boxHeight: 7 } },
        tooltip: { callbacks: { title: ([first]) => wrapped(told(first), 40), label: ({ dataset, raw }) => `${dataset.label}: ${(raw as Point)[up]}` } },
      },
      scales: {
        [along]: { ...across, grid: { display: false } },
        [up]: { ...axis(single ? datasets[0].label : "", { maxTicksLimit: marks ? 12 : 7, callback: tickText }), ...range },
      } as never,
    },
  };
}

function Canvas({ artifact, plot }: { artifact: Artifact; plot: Plot }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const theme = useContext(ThemeContext);
  const [box, { width }] = useSize();
  const all = plot.labels ?? [];
  // Numbers and dates can do with a label here and there, but names cannot.
  const crowded = all.length > Math.min(30, width / 26);
  const sideways = artifact.spec.type === "bar" && all.some((label) => label.length > UPRIGHT_LABEL || (crowded && /\p{L}/u.test(label)));
  const [shown, pager, start] = usePaged(all, sideways ? BARS_AT_ONCE : all.length || 1);
  // Chart.js gives labels at most half the width, and cuts off the rest.
  const labels = sideways ? shown.map((label) => wrapped(label, Math.max(12, Math.floor(width / 16)))) : toldApart(shown, 16);
  const pitch = labels.reduce((most, lines) => Math.max(most, 15 * lines.length), 11 * plot.series.length) + 12;
  useLayoutEffect(() => {
    const element = canvas.current as HTMLCanvasElement;
    const chart = new Chart(element, configure(artifact, plot, { labels, sideways, start }, getComputedStyle(element)));
    return () => chart.destroy();
  }, [plot, theme, width, start]);
  const label = `${artifact.title}: ${plot.series.map(({ name, points }) => `${name}, ${plural(points.length, "point")}`).join("; ")}, by ${heading(artifact.fields[0])}`;
  return <><div ref={box} class="plot" style={sideways ? { height: `${80 + pitch * labels.length}px` } : undefined}><canvas ref={canvas} role="img" aria-label={label} /></div>{pager}</>;
}

export function ChartView({ artifact, rows }: { artifact: Artifact; rows: Row[] }) {
  const plot = useMemo(() => plotOf(artifact, rows), [JSON.stringify(artifact.spec), rows]);
  return (
    <>
      {plot.series.some(({ points }) => points.length) && <Canvas artifact={artifact} plot={plot} />}
      {artifact.omissions.map((note) => <p class="banner stopped">{note}</p>)}
    </>
  );
}
