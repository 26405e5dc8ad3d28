// The list of a workspace's runs.

import { useEffect, useState } from "preact/hooks";
import { arrows } from "./calls.tsx";
import { date, duration, money } from "./format.ts";
import type { Outline } from "./model.ts";
import { href } from "./route.ts";
import { useLoaded } from "./source.ts";
import { Concerns, concernsOf, runningTime, Status, statusOf } from "./status.tsx";
import { Contained, Empty, Outage, usePaged, When } from "./widgets.tsx";

function Line({ run, amend }: { run: Outline; amend?: Outline }) {
  const end = run.status === "running" ? Date.now() / 1000 : run.stoppedAt;
  const remarks = [amend && `amended by ${amend.runId}`, run.amendedFrom && `amends ${run.amendedFrom}`, run.error && `${run.error.code}: ${run.error.message.slice(0, 300)}`];
  return (
    <a class="row" href={href({ run: run.runId, tab: "" })}>
      <span><strong class="clip">{run.name || run.runId}</strong><small class="clip"><code>{run.runId}</code> {remarks.filter(Boolean).join(" · ")}</small></span>
      <span class="standing"><Status run={run} /><Concerns run={run} /></span>
      <span>{date(run.startedAt)}</span>
      <span class="right">{end && duration(runningTime(run, end))}</span>
      <span class="right">{run.dryRun ? "dry run" : money(run.usage.costUsd)}</span>
    </a>
  );
}

function List({ runs }: { runs: Outline[] }) {
  const [search, setSearch] = useState("");
  const amends = Map.groupBy(runs.filter(({ dryRun }) => !dryRun), ({ amendedFrom }) => amendedFrom);
  const words = (run: Outline) => [run.name, run.runId, statusOf(run), run.error?.code, ...concernsOf(run).map(({ text }) => text)].join(" ");
  const found = runs.filter((run) => words(run).toLowerCase().includes(search.trim().toLowerCase()));
  const [shown, pager] = usePaged(found, 50, search);
  if (!runs.length) return <Empty>There are no runs here yet. Start one with <code>fanfold run FILE</code>, and it will appear.</Empty>;
  return (
    <section class="card runs" aria-label="Runs">
      <header>
        <input type="search" placeholder="Find a run  ( / )" aria-label="Find a run" value={search} onInput={(event) => setSearch(event.currentTarget.value)} />
        <div class="tools">{pager}</div>
      </header>
      <div class="row top"><span>Run</span><span>Status</span><span>Started</span><span class="right">Time</span><span class="right">Cost</span></div>
      <div onKeyDown={arrows}>{shown.map((run) => <Contained key={run.runId}><Line run={run} amend={amends.get(run.runId)?.[0]} /></Contained>)}</div>
      {!found.length && <Empty>No run fits.</Empty>}
    </section>
  );
}

export function RunList() {
  const loaded = useLoaded<{ workspace: string; runs: Outline[] }>("runs", 1500);
  const waiting = loaded.value?.runs.filter(({ waitingQuestions }) => waitingQuestions > 0).length;
  useEffect(() => void (document.title = `${waiting ? `(${waiting} waiting) ` : ""}Runs · fanfold`), [waiting]);
  return (
    <When loaded={loaded}>
      {({ workspace, runs }) => (
        <>
          <Outage text={loaded.problem} />
          <div class="heading list"><div class="title"><h1>Runs</h1><p class="meta"><code>{workspace}</code></p></div></div>
          <List runs={runs} />
        </>
      )}
    </When>
  );
}
