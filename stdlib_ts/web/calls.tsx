// Every call, a page at a time, each with its bar on the run's time axis.

import { useMemo, useState } from "preact/hooks";
import { count, duration, money } from "./format.ts";
import { type Call, type Tone, toneOf } from "./model.ts";
import { here, type Route, toCall } from "./route.ts";
import { scaleOf, span } from "./scale.ts";
import { Axis, Grid, placed, TONES } from "./timeline.tsx";
import { Empty, usePage, usePaged } from "./widgets.tsx";

export const stateOf = (call: Call): string => call.error ?? (toneOf(call) === "nonzero" ? `exit ${call.exitCode}` : toneOf(call));

export const CallName = ({ call }: { call: Call }) => (
  <span class="name"><i class={`dot ${toneOf(call)}`} /><span class="kind">{call.kind}</span><span class="clip" title={call.name}>{call.name}</span></span>
);

/** The arrow keys move along a list of links. */
export function arrows(event: KeyboardEvent): void {
  const row = (event.target as Element).closest("a");
  const next = event.key === "ArrowDown" ? row?.nextElementSibling : event.key === "ArrowUp" ? row?.previousElementSibling : null;
  if (next instanceof HTMLAnchorElement) {
    event.preventDefault();
    next.focus();
  }
}

export function Calls({ route: { phase, show } }: { route: Route }) {
  const page = usePage();
  const [search, setSearch] = useState("");
  const scale = useMemo(() => scaleOf(page), [page.calls, page.now]);
  const found = useMemo(() => {
    const wanted = search.trim().toLowerCase();
    return page.calls.filter((call) => (phase === undefined || call.phase === phase) && (!show || toneOf(call) === show) && `${call.kind} ${call.name} ${call.id}`.toLowerCase().includes(wanted));
  }, [page.calls, phase, show, search]);
  const [shown, pager] = usePaged(found, 100, JSON.stringify([phase, show, search]));
  const go = (changes: Partial<Route>) => location.replace(here(changes));
  return (
    <section class="card calls" aria-label="Calls">
      <header>
        <input type="search" placeholder="Find a call  ( / )" aria-label="Find a call" value={search} onInput={(event) => setSearch(event.currentTarget.value)} />
        <select aria-label="Phase" value={page.phases.findIndex(({ name }) => name === phase)} onChange={(event) => go({ phase: page.phases[Number(event.currentTarget.value)]?.name })}>
          <option value={-1}>Every phase</option>
          {page.phases.map(({ name }, index) => <option value={index}>{name}</option>)}
        </select>
        <select aria-label="State" value={show ?? ""} onChange={(event) => go({ show: event.currentTarget.value || undefined })}>
          <option value="">Every state</option>
          {(Object.keys(TONES) as Tone[]).map((tone) => <option value={tone}>{TONES[tone]}</option>)}
        </select>
        <div class="tools">{pager || <span class="note">{count(found.length)} of {count(page.calls.length)}</span>}</div>
      </header>
      <div class="row top"><span>Call</span><span>State</span><Axis scale={scale} /><span class="right">Time</span><span class="right">Cost</span></div>
      <div onKeyDown={arrows}>
        {shown.map((call) => {
          const [start, end] = span(call, page.now);
          const [made, left] = [scale.at(call.made), scale.at(start)];
          return (
            <a key={call.n} class="row" href={toCall(call.n)}>
              <CallName call={call} />
              <span class={`state clip ${toneOf(call)}`}>{stateOf(call)}</span>
              <span class="track">
                <Grid scale={scale} />
                {!call.from && <i class="queued" style={placed(made, left - made)} />}
                {call.state !== "waiting" && <i class={`bar ${toneOf(call)}`} style={placed(left, scale.at(end) - left)} />}
              </span>
              <span class="right">{!call.from && call.state !== "waiting" && duration(end - start)}</span>
              <span class="right">{call.cost !== undefined && money(call.cost)}</span>
            </a>
          );
        })}
      </div>
      {!found.length && <Empty>{page.calls.length ? "No call fits." : "The run has made no calls."}</Empty>}
    </section>
  );
}
