// One call in full, in a panel over the page: an agent's conversation, a command's output, or any other outcome.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { stateOf } from "./calls.tsx";
import { Code, Json } from "./code.tsx";
import { cell, count, duration, isRecord, money, shorten, tokensIn } from "./format.ts";
import { Picture } from "./markdown.tsx";
import { type Call, type Detail, isOpen, type Step, toneOf } from "./model.ts";
import { here, toTab } from "./route.ts";
import { timeOf } from "./scale.ts";
import { useLoaded } from "./source.ts";
import { RunLink } from "./status.tsx";
import { Value } from "./values.tsx";
import { Clamp, Contained, Empty, Fold, Outage, Pill, useFirst, usePage, When } from "./widgets.tsx";

const Part = ({ title, kind = "", children }: { title: string; kind?: string; children: ComponentChildren }) => (
  <section class={`part ${kind}`}><h3>{title}</h3>{children}</section>
);

function Input({ name, input }: Step) {
  if (!isRecord(input)) return <Json value={input} />;
  const marked = (sign: string, text: unknown) => cell(text).replace(/^/gm, sign);
  if (name === "edit" && "old" in input) return <Code text={`${marked("- ", input.old)}\n${marked("+ ", input.new)}`} language="diff" />;
  if (name === "write" && "content" in input) return <Code text={cell(input.content)} language={cell(input.path).split(".").at(-1)} />;
  if (name === "bash" && "command" in input) return <Code text={cell(input.command)} language="bash" />;
  return <Json value={name === "submit_result" && "result" in input ? input.result : input} />;
}

function ToolStep({ step }: { step: Step }) {
  const given = isRecord(step.input) ? step.input : {};
  const subject = cell(given.path ?? given.pattern ?? given.command ?? given.question ?? given.query);
  const mark = step.rejected ? <Pill tone="failed">rejected draft</Pill> : step.error ? <Pill tone="failed" />
    : step.exitCode ? <Pill tone="nonzero">exit {step.exitCode}</Pill> : step.text === null && <Pill tone="waiting">no result</Pill>;
  return (
    <Fold kind="tool" open={step.rejected || Boolean(step.image)} summary={<><b>{step.name}</b><code class="clip">{shorten(subject, 200)}</code>{mark}</>}>
      <Input {...step} />
      {step.image ? <Picture type={step.image.media_type} base64={step.image.data} alt={subject} /> : step.text && <div class="reply"><Code text={step.text} /></div>}
    </Fold>
  );
}

function Steps({ steps }: { steps: Step[] }) {
  const [shown, more] = useFirst(steps, 200);
  return (
    <>
      {shown.map((step) => {
        const text = step.text ?? "";
        switch (step.role) {
          case "tool": return <ToolStep step={step} />;
          case "script": return <Part title="Asked" kind="asked"><Clamp><Code text={text} /></Clamp></Part>;
          case "agent": return <Part title="Agent"><p class="text">{text}</p></Part>;
          default: return <Fold kind="aside" summary={<><b>{step.role}</b><span class="clip">{shorten(text, 200)}</span></>}><Code text={text} /></Fold>;
        }
      })}
      {more}
    </>
  );
}

function Body({ call, detail }: { call: Call; detail: Detail }) {
  const { args, value, draft, error, steps } = detail;
  const streams = call.kind === "run" && isRecord(value) && (["stdout", "stderr"] as const).filter((name) => value[name]);
  const repeated = steps.length > 0 && typeof value === "string" && value.trim() === steps.at(-1)?.text?.trim();
  return (
    <>
      {steps.length ? <Fold kind="aside" summary={<b>arguments</b>}><Json value={args} /></Fold> : <Part title="Arguments"><Value value={args} /></Part>}
      <Steps steps={steps} />
      {error && <Part title={String(error.code)} kind="wrong"><Code text={error.message} /></Part>}
      {draft != null && <Part title="Last rejected draft"><Json value={draft} /></Part>}
      {streams ? streams.map((name) => <Part title={name}><Code text={cell(value[name])} /></Part>)
        : detail.state === "done" && value != null && !repeated && <Part title="Result" kind="result">{typeof value === "string" ? <Code text={value} /> : <Value value={value} />}</Part>}
      {streams && !streams.length && <Empty>It left no output.</Empty>}
      {isOpen(call) && <p class="empty"><i class={`dot ${call.state}`} /> {call.activity ?? stateOf(call)}</p>}
    </>
  );
}

export function CallPanel({ call, outage }: { call: Call; outage?: string }) {
  const { run, now } = usePage();
  const dialog = useRef<HTMLDialogElement>(null);
  const loaded = useLoaded<Detail>(`runs/${run.runId}/calls/${call.n}`, isOpen(call) && 1000);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const [time, usage] = [timeOf(call, now), loaded.value?.usage];
  const facts: [string, ComponentChildren][] = [
    ["Time", time !== undefined && duration(time)],
    ["Cost", call.cost !== undefined && money(call.cost)],
    ["Tokens", usage && call.cost !== undefined && `${count(tokensIn(usage))} in (${count(usage.cacheReadTokens)} cached), ${count(usage.outputTokens)} out`],
    ["Reused from", call.from && <RunLink id={call.from} />],
    ["Phase", call.phase],
    ["Script", call.line && <a href={toTab("script", { line: String(call.line), file: call.file || undefined })}>line {call.line}{call.file && ` of ${call.file}`}</a>],
    ["Id", <code>{call.id}</code>],
  ];
  return (
    <dialog ref={dialog} class="panel" aria-label={`${call.kind} ${call.name}`} onClose={() => location.replace(here({ call: undefined }))} onClick={(event) => event.target === dialog.current && dialog.current?.close()}>
      <header>
        <span class="kind">{call.kind}</span>
        <h2>{call.name}</h2>
        <Pill tone={toneOf(call)}>{stateOf(call)}</Pill>
        <button aria-label="Close" onClick={() => dialog.current?.close()}>Esc</button>
      </header>
      <div class="body" tabIndex={0} autofocus>
        <dl class="facts">{facts.map(([name, value]) => (value ? <div><dt>{name}</dt><dd>{value}</dd></div> : null))}</dl>
        {call.paused && <p class="banner">A resume takes it up again.</p>}
        {call.reason && <p class="banner">Not reused: {call.reason}</p>}
        {call.unchecked && <p class="banner unchecked">It may be out of date: {call.doubt}</p>}
        <Contained><When loaded={loaded}>{(detail) => <Body call={call} detail={detail} />}</When></Contained>
      </div>
      <Outage text={outage} />
    </dialog>
  );
}
