// A run's first tab: what it produced or is doing, then its timeline, checks and dashboards.

import { useState } from "preact/hooks";
import { arrows, CallName } from "./calls.tsx";
import { Code, Json } from "./code.tsx";
import { Dashboard } from "./dashboards.tsx";
import { DocumentCard } from "./documents.tsx";
import { count, duration, plural } from "./format.ts";
import { Markdown } from "./markdown.tsx";
import type { Artifact, Verification } from "./model.ts";
import { toCall, toTab } from "./route.ts";
import { span } from "./scale.ts";
import { Timeline } from "./timeline.tsx";
import { Value } from "./values.tsx";
import { Advice, Card, Clamp, Empty, Fold, Pill, useFirst, usePage } from "./widgets.tsx";

function Result({ value }: { value: unknown }) {
  const [raw, setRaw] = useState(false);
  const text = typeof value === "string";
  return (
    <Card title="Result" kind="half" tools={<button aria-pressed={raw} onClick={() => setRaw(!raw)}>{text ? "Plain" : "JSON"}</button>}>
      <Clamp><div class="padded">{raw ? <Json value={value} /> : text ? <Markdown text={value} /> : <Value value={value} />}</div></Clamp>
    </Card>
  );
}

function ArtifactCard({ artifact }: { artifact: Artifact }) {
  const rows = usePage().rows.get(artifact.id);
  return rows ? <Dashboard artifact={artifact} rows={rows} /> : <DocumentCard artifact={artifact} kind="half" />;
}

function Now() {
  const { calls, logs, run, now } = usePage();
  const running = calls.filter(({ state }) => state === "running");
  const waiting = calls.filter(({ state }) => state === "waiting").length;
  const rest = running.length - 6;
  return (
    <Card title="Now" note={run.phase} tools={waiting > 0 && <a class="key" href={toTab("calls", { show: "waiting" })}>{count(waiting)} waiting for a turn</a>} kind="now">
      <div onKeyDown={arrows}>
        {running.slice(0, 6).map((call) => (
          <a key={call.n} class="row" href={toCall(call.n)}>
            <CallName call={call} />
            <code class="clip">{call.activity ?? (call.kind === "ask" ? "thinking" : "")}</code>
            <span class="right">{duration(now - span(call, now)[0])}</span>
          </a>
        ))}
        {rest > 0 && <a class="row faint" href={toTab("calls", { show: "running" })}>and {count(rest)} more</a>}
      </div>
      {logs.length > 0 ? <a class="latest clip" href={toTab("log")}>{logs.at(-1)?.[1].slice(0, 300)}</a> : !running.length && <Empty>No call is running.</Empty>}
    </Card>
  );
}

function Check({ verification: { name, passed, stopReason, summary, attempts } }: { verification: Verification }) {
  const going = usePage().run.status === "running" && stopReason === null;
  const [shown, more] = useFirst(attempts, 20);
  const marks = attempts.slice(-12).map((attempt) => <i class={`dot ${attempt.passed ? "done" : "failed"}`} />);
  const state = <Pill tone={passed ? "done" : going ? "running" : "failed"}>{passed ? "passed" : going ? "running" : "not passed"}</Pill>;
  return (
    <Fold open={!passed} summary={<>{state}<b class="clip">{name}</b><span class="clip note">{going ? "" : summary}</span><span class="marks">{marks}</span></>}>
      {shown.map(({ attempt, passed, score, issues, output }) => (
        <div class="attempt">
          <h3><i class={`dot ${passed ? "done" : "failed"}`} />Attempt {attempt} {passed ? "passed" : "failed"} <span class="note">score {Number(Number(score).toFixed(2))}</span></h3>
          {issues.map(({ severity, message }) => <p><span class="kind">{severity}</span> <Advice text={message} /></p>)}
          {output.trim() && <Code text={output} />}
        </div>
      ))}
      {more}
      {!attempts.length && <Empty>No attempt has been checked.</Empty>}
    </Fold>
  );
}

function Checks({ verifications }: { verifications: Verification[] }) {
  const [shown, more] = useFirst([...verifications.entries()].sort(([, a], [, b]) => Number(a.passed) - Number(b.passed)), 10);
  const note = `${count(verifications.filter(({ passed }) => passed).length)} of ${plural(verifications.length, "check")} passed`;
  return <Card title="Verification" note={note}>{shown.map(([index, each]) => <Check key={index} verification={each} />)}{more}</Card>;
}

export function Overview() {
  const { run, result, artifacts, verifications, calls, worktrees } = usePage();
  const first = artifacts.find(({ primary }) => primary) ?? artifacts.find(({ id }) => id === result.publishedAs) ?? artifacts.find(({ kind }) => kind === "markdown");
  const rank = ["metrics", "chart", "board", "table", "markdown", "file"];
  const rest = artifacts.filter((artifact) => artifact !== first).sort((a, b) => rank.indexOf(a.kind) - rank.indexOf(b.kind));
  const shown = result.value != null && result.publishedAs !== first?.id;
  return (
    <div class="cards">
      {shown && <Result key="the result" value={result.value} />}
      {first && <ArtifactCard key={first.id} artifact={first} />}
      {run.status === "running" && <Now key="the present" />}
      {calls.length > 0 && <Timeline key="the timeline" />}
      {verifications.length > 0 && <Checks key="the checks" verifications={verifications} />}
      {rest.map((artifact) => <ArtifactCard key={artifact.id} artifact={artifact} />)}
      {worktrees.length > 0 && <Card key="the worktrees" title="Worktrees"><div class="padded"><Value value={worktrees} /></div></Card>}
      {run.status !== "running" && !shown && !calls.length && !artifacts.length && <Empty>The run made no calls and returned nothing.</Empty>}
    </div>
  );
}
