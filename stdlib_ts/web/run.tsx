// A run's page: its heading, whatever needs attention, and its tabs.

import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { Calls } from "./calls.tsx";
import { Changes } from "./changes.tsx";
import { Code } from "./code.tsx";
import { compact, count, date, duration, money, plural, tokensIn } from "./format.ts";
import { Log } from "./log.tsx";
import { isUnfinished, merge, type Page, type Reply } from "./model.ts";
import { Overview } from "./overview.tsx";
import { Questions } from "./questions.tsx";
import { Reuse } from "./reuse.tsx";
import { href, type Route, toTab } from "./route.ts";
import { Script } from "./script.tsx";
import { exported, load, parse, useFollowed } from "./source.ts";
import { Concerns, RunLink, runningTime, Status } from "./status.tsx";
import { Stop } from "./stop.tsx";
import { CallPanel } from "./transcript.tsx";
import { Advice, Contained, Outage, PageContext, usePage, When } from "./widgets.tsx";

const Stat = ({ name, note, children }: { name: string; note?: ComponentChildren; children: ComponentChildren }) => (
  <div><dt>{name}</dt><dd>{children} <small>{note}</small></dd></div>
);

function Heading() {
  const { run, calls, amends, now } = usePage();
  const { usage, settings } = run;
  const [open, reused] = [calls.filter(isUnfinished).length, calls.filter(({ from }) => from).length];
  return (
    <div class="heading">
      <div class="title">
        <div><h1>{run.name || run.runId}</h1><span role="status"><Status run={run} /></span><Concerns run={run} linked />{run.dryRun && <span class="kind">dry run</span>}</div>
        {run.description && <p>{run.description}</p>}
        <p class="meta">
          <code>{run.runId}</code><span>{date(run.startedAt)}</span><span>{settings.model}</span>
          {run.amendedFrom && <span>amends <RunLink id={run.amendedFrom} /></span>}
          {amends.filter(({ dryRun }) => dryRun).map(({ runId }) => <span>dry amend <RunLink id={runId} /></span>)}
        </p>
      </div>
      <dl class="stats">
        <Stat name="Time" note={run.pausedSeconds >= 1 && `and ${duration(run.pausedSeconds)} stopped`}>{duration(runningTime(run, now))}</Stat>
        <Stat name="Calls" note={open > 0 && `of ${count(calls.length)}`}>{count(calls.length - open)}</Stat>
        {run.amendedFrom && <Stat name="Reused" note={run.savedUsd ? `saved ${money(run.savedUsd)}` : ""}>{count(reused)}</Stat>}
        <Stat name="Tokens">{compact(tokensIn(usage) + usage.outputTokens)}</Stat>
        <Stat name="Cost" note={usage.costUsd === null ? run.knownCostUsd > 0 && `over ${money(run.knownCostUsd)}` : settings.max_cost_usd ? `of ${money(settings.max_cost_usd).replace(".00", "")}` : ""}>{money(usage.costUsd)}</Stat>
      </dl>
    </div>
  );
}

function Stopped({ advise }: { advise: boolean }) {
  const { message, waysOn, resumable, runId } = usePage().run;
  const ways = waysOn.map((command, index) => <>{index > 0 && " or "}<code>{command}</code></>);
  const advice = ways.length ? <>Continue it with {ways}</> : <>Change the script, and try it with <code>fanfold amend {runId} FILE --dry-run</code></>;
  return <p class="banner stopped"><Advice text={message ?? ""} /> {advise && resumable && advice}</p>;
}

function Attention() {
  const { run, amends, notices, forecast, waits, now } = usePage();
  const { error, runId } = run;
  const later = amends.filter(({ dryRun }) => !dryRun).map((amend, index) => <>{index > 0 && ", "}<RunLink id={amend.runId} /></>);
  return (
    <div class="attention">
      <Questions />
      {later.length > 0 && <p class="banner reused">Amended by {later}, where its work and any questions go on.</p>}
      {error && (
        <section class="banner failed" aria-label="Error">
          <h2>{error.code}{error.line && <> at <a href={toTab("script")}>line {error.line}{error.file && ` of ${error.file}`}</a></>}</h2>
          <Code text={error.message} />
          {error.excerpt && <pre class="excerpt">{error.excerpt}</pre>}
          {run.status === "errored" && !later.length && <p>Fix the script, then reuse the finished work with <code>fanfold amend {runId} FILE</code></p>}
        </section>
      )}
      {run.status === "stopped" && !(later.length && run.stopReason === "needs-answer") && <Stopped advise={!later.length} />}
      {run.dryRun && <p class="banner">Answers were made up from their types, commands were not run, and nothing was changed.</p>}
      {waits.filter(({ until }) => run.status === "running" && until > now).map(({ model, until, why }) => <p class="banner stopped">Waiting {duration(until - now)} to retry {model}: {why}</p>)}
      {forecast && <p class={forecast.covered ? "banner" : "banner stopped"}>Forecast: {forecast.message}</p>}
      {notices.map((notice) => <p class="banner"><Advice text={notice} /></p>)}
    </div>
  );
}

function Tabs({ route, outage }: { route: Route; outage?: string }) {
  const { run, calls, logs, questions } = usePage();
  const tabs: [id: string, name: string, content: ComponentChildren, size?: number][] = [
    ["", "Overview", <Overview />],
    ["calls", "Calls", <Calls route={route} />, calls.length],
    ["changes", "Changes", <Changes />],
    ["script", "Script", <Script line={route.line} file={route.file} />],
    ["log", "Log", <Log />, logs.length],
  ];
  if (run.amendedFrom) tabs.splice(2, 0, ["reuse", "Reuse", <Reuse />]);
  const active = tabs.find(([id]) => id === route.tab) ?? tabs[0];
  const call = route.call && calls.find(({ n }) => String(n) === route.call);
  const title = `${questions.length ? `(${plural(questions.length, "question")}) ` : ""}${run.name || run.runId}: ${run.status} · fanfold`;
  useEffect(() => void (document.title = title), [title]);
  return (
    <>
      <div class="tabs">
        <nav aria-label="Sections">
          {tabs.map(([id, name, , size]) => <a key={id} href={href({ run: route.run, tab: id })} aria-current={id === active[0] ? "page" : undefined}>{name}{size ? <b>{count(size)}</b> : null}</a>)}
        </nav>
        {run.status === "running" && !exported && <Stop />}
      </div>
      <Attention />
      <Contained key={active[0]}>{active[2]}</Contained>
      {call ? <CallPanel key={call.n} call={call} outage={outage} /> : <Outage text={outage} />}
    </>
  );
}

export function RunPage({ route }: { route: Route }) {
  const loaded = useFollowed<Page>(
    route.run,
    // By id once it is known, since `last` may come to mean another run.
    async (held) => merge(held, await load<Reply>(`runs/${held?.run.runId ?? route.run}/page?since=${held?.revision ?? 0}`), parse),
    (page) => (page?.run.status === "running" ? 500 : 1500),
  );
  return (
    <When loaded={loaded}>
      {(page) => <PageContext.Provider value={page}><Heading /><Tabs route={route} outage={loaded.problem} /></PageContext.Provider>}
    </When>
  );
}
