// A run's first tab: what it produced or is doing, then its timeline, checks and dashboards.

import { useState } from "preact/hooks";
import { arrows, CallName } from "./calls.tsx";
import { Code, Json } from "./code.tsx";
import { Dashboard } from "./dashboards.tsx";
import { DocumentCard } from "./documents.tsx";
import { count, duration } from "./format.ts";
import { Markdown } from "./markdown.tsx";
import { type Artifact, toneOf } from "./model.ts";
import { toCall, toTab } from "./route.ts";
import { timeOf } from "./scale.ts";
import { Timeline } from "./timeline.tsx";
import { Value } from "./values.tsx";
import { Verifications } from "./verifications.tsx";
import { Card, Clamp, Empty, usePage } from "./widgets.tsx";

function Result({ value, red }: { value: unknown; red: boolean }) {
  const [other, setOther] = useState(false);
  const text = typeof value === "string";
  const content = text ? (other ? <Markdown text={value} /> : <Code text={value} />) : other ? <Json value={value} /> : <Value value={value} />;
  return (
    <Card title="Result" note={red && "not verified"} kind="half result" tools={<button aria-pressed={other} onClick={() => setOther(!other)}>{text ? "Markdown" : "JSON"}</button>}>
      <Clamp><div class="padded">{content}</div></Clamp>
    </Card>
  );
}

function ArtifactCard({ artifact }: { artifact: Artifact }) {
  const rows = usePage().rows.get(artifact.id);
  return rows ? <Dashboard artifact={artifact} rows={rows} /> : <DocumentCard artifact={artifact} kind="half" />;
}

function Now() {
  const { calls, logs, run, now } = usePage();
  const running = calls.filter((call) => call.state === "running" || toneOf(call) === "asking");
  const waiting = calls.filter((call) => toneOf(call) === "waiting").length;
  const rest = running.length - 6;
  return (
    <Card title="Now" note={run.phase} tools={waiting > 0 && <a class="key" href={toTab("calls", { show: "waiting" })}>{count(waiting)} waiting for a turn</a>} kind="now">
      <div onKeyDown={arrows}>
        {running.slice(0, 6).map((call) => (
          <a key={call.n} class="row" href={toCall(call.n)}>
            <CallName call={call} />
            <code class="clip">{call.asking ? "waiting for an answer" : (call.activity ?? (call.kind === "ask" ? "thinking" : ""))}</code>
            <span class="right">{duration(timeOf(call, now) ?? 0)}</span>
          </a>
        ))}
        {rest > 0 && <a class="row faint" href={toTab("calls", { show: "running" })}>and {count(rest)} more</a>}
      </div>
      {logs.length > 0 ? <a class="latest clip" href={toTab("log")}>{logs.at(-1)?.[1].slice(0, 300)}</a> : !running.length && <Empty>No call is running.</Empty>}
    </Card>
  );
}

export function Overview() {
  const { run, result, artifacts, verifications, calls, worktrees } = usePage();
  const first = artifacts.find(({ primary }) => primary) ?? artifacts.find(({ id }) => id === result.publishedAs) ?? artifacts.find(({ kind }) => kind === "markdown");
  const rank = ["metrics", "chart", "board", "table", "markdown", "file"];
  const rest = artifacts.filter((artifact) => artifact !== first).sort((a, b) => rank.indexOf(a.kind) - rank.indexOf(b.kind));
  const shown = result.value != null && result.publishedAs !== first?.id;
  const [red, checks] = [run.failedVerifications > 0, verifications.length > 0 && <Verifications key="the checks" />];
  return (
    <div class="cards">
      {red && checks}
      {shown && <Result key="the result" value={result.value} red={red} />}
      {first && <ArtifactCard key={first.id} artifact={first} />}
      {run.status === "running" && <Now key="the present" />}
      {calls.length > 0 && <Timeline key="the timeline" />}
      {!red && checks}
      {rest.map((artifact) => <ArtifactCard key={artifact.id} artifact={artifact} />)}
      {worktrees.length > 0 && <Card key="the worktrees" title="Worktrees" tools={<a href={toTab("changes")}>See their changes</a>}><div class="padded"><Value value={worktrees.map(({ name, path }) => ({ name, path }))} /></div></Card>}
      {run.status !== "running" && !shown && !calls.length && !artifacts.length && !checks && <Empty>The run made no calls and returned nothing.</Empty>}
    </div>
  );
}
