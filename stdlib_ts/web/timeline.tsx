// The run at a glance: a band for each phase, in which calls that ran side by side lie one above another.

import { useMemo } from "preact/hooks";
import { count, duration, money, plural } from "./format.ts";
import { type Call, isOpen, isUnfinished, type Tone, toneOf } from "./model.ts";
import { toCall, toTab } from "./route.ts";
import { type Bar, pack, peakOf, type Scale, scaleOf, timeOf } from "./scale.ts";
import { Card, useFirst, usePage } from "./widgets.tsx";

export const TONES: Record<Tone, string> = {
  running: "running", waiting: "waiting", asking: "needs an answer", paused: "paused", done: "done", reused: "reused", unchecked: "unchecked", nonzero: "nonzero exit", failed: "failed", cancelled: "cancelled",
};
const MOST_LINKED = 150;
const MOST_KEPT = 40;

export const Axis = ({ scale }: { scale: Scale }) => (
  <div class="axis" aria-hidden="true">{scale.ticks.map(({ at, seconds }) => <span style={{ left: `${at}%` }}>{seconds ? duration(seconds) : "0"}</span>)}</div>
);

export const Grid = ({ scale }: { scale: Scale }) => (
  <>
    {scale.ticks.map(({ at }) => <i class="rule" style={{ left: `${at}%` }} />)}
    {scale.pauses.slice(0, 30).map(({ at, seconds }) => <i class="rule pause" style={{ left: `${at}%` }} title={`Paused for ${duration(seconds)}`} />)}
  </>
);

export const placed = (left: number, width: number) => ({ left: `min(${left}%, 100% - 4px)`, width: `${width}%` });

/** Thousands of calls, as one shape for each tone. Neighbours that could not be told apart are joined. */
function Dense({ bars, lanes }: { bars: Bar[]; lanes: number }) {
  const paths = [...Map.groupBy(bars, ({ call }) => toneOf(call))].map(([tone, group]) => {
    const pieces = [...Map.groupBy(group, ({ lane }) => lane)].flatMap(([lane, row]) => {
      const runs: [number, number][] = [];
      for (const { left, width } of row) {
        const [last, from] = [runs.at(-1), Math.min(left, 99.7)];
        if (last && from < last[1] + 0.05) last[1] = Math.max(last[1], from + width);
        else runs.push([from, from + Math.max(width - 0.1, 0.3)]);
      }
      return runs.map(([from, to]) => `M${from.toFixed(2)} ${lane}H${to.toFixed(2)}v.8H${from.toFixed(2)}z`);
    });
    return [tone, pieces.join("")] as const;
  });
  const order = Object.keys(TONES);
  return (
    <svg viewBox={`0 0 100 ${lanes}`} preserveAspectRatio="none" aria-hidden="true">
      {paths.sort((a, b) => order.indexOf(a[0]) - order.indexOf(b[0])).map(([tone, path]) => <path class={tone} d={path} />)}
    </svg>
  );
}

function Band({ name, rounds, calls, scale }: { name?: string; rounds: number; calls: Call[]; scale: Scale }) {
  const { now } = usePage();
  const { bars, lanes } = useMemo(() => pack(calls, scale, now, 32), [calls, scale]);
  const [asks, commands] = useMemo(() => ["ask", "run"].map((kind) => peakOf(calls.filter((call) => call.kind === kind), now)), [calls, scale]);
  const reused = calls.filter(({ from }) => from);
  const dense = bars.length > MOST_LINKED;
  const pitch = dense ? Math.min(20, Math.max(4, 96 / lanes)) : lanes <= 8 ? 22 : Math.max(5, Math.floor(150 / lanes));
  const [open, priced] = [calls.filter(isUnfinished).length, calls.filter(({ cost }) => cost !== undefined)];
  const facts = [
    open ? `${count(calls.length - open)} of ${plural(calls.length, "call")}` : plural(calls.length, "call"),
    rounds > 1 && plural(rounds, "round"),
    asks > 1 && `asks: ${count(asks)} at once`,
    commands > 1 && `commands: ${count(commands)} at once`,
    priced.length > 0 && money(priced.some(({ cost }) => cost === null) ? null : priced.reduce((sum, { cost }) => sum + (cost ?? 0), 0)),
  ];
  return (
    <div class="band">
      <a class="label" href={toTab("calls", { phase: name })}>
        <strong>{calls.some(isOpen) && <i class="dot running" />}{name ?? "Outside any phase"}</strong>
        <small>{facts.filter(Boolean).join(" · ")}</small>
      </a>
      <div class="track">
        <Grid scale={scale} />
        {reused.length > 0 && (
          <div class="kept">
            {reused.slice(0, MOST_KEPT).map((call) => <a class={toneOf(call)} href={toCall(call.n)} title={`${call.kind} ${call.name}: ${toneOf(call)}`} tabIndex={-1} />)}
            <span>{reused.length > MOST_KEPT && "… "}{count(reused.length)} reused</span>
          </div>
        )}
        <div class="lanes" hidden={!lanes} style={{ height: `${lanes * pitch}px` }}>
          {dense ? <Dense bars={bars} lanes={lanes} /> : bars.map(({ call, left, width, lane }) => {
            const title = `${call.kind} ${call.name}: ${TONES[toneOf(call)]}, ${duration(timeOf(call, now) ?? 0)}`;
            const style = { ...placed(left, width), top: `${lane * pitch}px`, height: `${pitch - (pitch > 10 ? 3 : 1)}px` };
            // The keyboard reaches calls through the phase's link, which spares it a stop at every bar.
            return <a class={`bar ${toneOf(call)}`} style={style} href={toCall(call.n)} title={title} aria-label={title} tabIndex={-1}>{pitch > 20 && width > 4 && <span>{call.name}</span>}</a>;
          })}
        </div>
      </div>
    </div>
  );
}

export function Timeline() {
  const page = usePage();
  const scale = useMemo(() => scaleOf(page), [page.calls, page.now]);
  const [groups, tones] = useMemo(() => [Map.groupBy(page.calls, ({ phase }) => phase), Map.groupBy(page.calls, toneOf)] as const, [page.calls]);
  const [phases, more] = useFirst([...(groups.has(undefined) ? [{ name: undefined, rounds: 1 }] : []), ...page.phases], 12);
  const legend = (Object.keys(TONES) as Tone[]).filter((tone) => tones.has(tone)).map((tone) => (
    <a class="key" href={toTab("calls", { show: tone })}><i class={`dot ${tone}`} />{count(tones.get(tone)?.length ?? 0)} {TONES[tone]}</a>
  ));
  const paused = scale.pauses.reduce((sum, { seconds }) => sum + seconds, 0);
  return (
    <Card title="Timeline" tools={legend} note={paused > 0 && `leaves out ${duration(paused)} of pauses`} kind="timeline">
      <div class="band top"><span /><Axis scale={scale} /></div>
      {phases.map(({ name, rounds }) => <Band key={name} name={name} rounds={rounds} calls={groups.get(name) ?? []} scale={scale} />)}
      {more}
    </Card>
  );
}
