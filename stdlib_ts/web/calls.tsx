// Every call, a page at a time, each with its bar on the run's time axis.

import { useMemo, useState } from "preact/hooks";
import { count, duration, money } from "./format.ts";
import { type Call, type Tone, toneOf } from "./model.ts";
import { here, type Route, toCall } from "./route.ts";
import { scaleOf, stretches, timeOf } from "./scale.ts";
import { Axis, Grid, placed, TONES } from "./timeline.tsx";
import { Empty, usePage, usePaged } from "./widgets.tsx";

export function stateOf(call: Call): string {
  const [wrong, origin] = [call.error ?? (call.exitCode && `exit ${call.exitCode}`), call.unchecked ? "unchecked" : call.from && "reused"];
  return wrong ? [wrong, origin].filter(Boolean).join(", ") : TONES[toneOf(call)];
}

/** A call with something wrong is coloured for that, and still counts as reused or unchecked. */
const fits = (call: Call, show: string) => toneOf(call) === show || (show === "unchecked" ? call.unchecked : show === "reused" && call.from);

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
    return page.calls.filter((call) => (phase === undefined || call.phase === phase) && (!show || fits(call, show)) && `${call.kind} ${call.name} ${call.id} ${stateOf(call)} ${toneOf(call)}`.toLowerCase().includes(wanted));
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
          const [worked, time] = [stretches(call, page.now), timeOf(call, page.now)];
          const [made, last] = [scale.at(call.made), scale.at(call.began ?? call.ended ?? page.now)];
          return (
            <a key={call.n} class="row" href={toCall(call.n)}>
              <CallName call={call} />
              <span class={`state ${toneOf(call)}`}>{stateOf(call)}</span>
              <span class="track">
                <Grid scale={scale} />
                {!call.from && (call.kind === "ask" || call.kind === "run") && <i class="queued" style={placed(made, last - made)} />}
                {(call.from ? [[call.made, call.made]] : worked).map(([start, end]) => <i class={`bar ${toneOf(call)}`} style={placed(scale.at(start), scale.at(end) - scale.at(start))} />)}
              </span>
              <span class="right">{time !== undefined && duration(time)}</span>
              <span class="right">{call.cost !== undefined && money(call.cost)}</span>
            </a>
          );
        })}
      </div>
      {!found.length && <Empty>{page.calls.length ? "No call fits." : "The run has made no calls."}</Empty>}
    </section>
  );
}
