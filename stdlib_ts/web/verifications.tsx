// A run's verifications, each with its attempts.

import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { count, plural } from "./format.ts";
import type { Attempt, Verification } from "./model.ts";
import { Card, Empty, Fold, Pill, useFirst, usePage } from "./widgets.tsx";

/** A failure's output opens on the line that tells of it, or else at its end. */
function Output({ output, failure }: Attempt) {
  const [box, mark] = [useRef<HTMLPreElement>(null), useRef<HTMLElement>(null)];
  const lines = useMemo(() => output.trimEnd().split("\n").map((line) => line.replace(/\r(?!$)/g, "\n")), [output]);
  useLayoutEffect(() => box.current?.scrollTo(0, mark.current ? mark.current.offsetTop - 70 : box.current.scrollHeight), [output]);
  return <pre ref={box} class="code" tabIndex={0}>{lines.map((line, index) => [index ? "\n" : "", index === failure ? <mark ref={mark}>{line}</mark> : line])}</pre>;
}

function Check({ verification: { name, passed, passedLater, red, stopReason, summary, attempts } }: { verification: Verification }) {
  const going = usePage().run.status === "running" && stopReason === null;
  // The last attempt of a red one is the failure that stands.
  const [shown, more] = useFirst(passed ? attempts : attempts.toReversed(), passed ? 20 : 1);
  const marks = attempts.slice(-12).map((attempt) => <i class={`dot ${attempt.passed ? "done" : "failed"}`} />);
  const state = passed ? <Pill tone="done">passed</Pill> : red ? <Pill tone="failed">not passed</Pill>
    : passedLater ? <Pill tone="cancelled">failed, passed later</Pill> : <Pill tone={going ? "running" : "paused"} />;
  return (
    <Fold open={!passed && !passedLater} summary={<>{state}<b class="clip">{name}</b><span class="note">{going ? "" : summary}</span><span class="marks">{marks}</span></>}>
      {shown.map((each) => (
        <div key={each.attempt} class="attempt">
          <h3><i class={`dot ${each.passed ? "done" : "failed"}`} />Attempt {each.attempt} {each.passed ? "passed" : "failed"} <span class="note">score {each.score}</span></h3>
          {each.issues.map(({ severity, message }) => <p><span class="kind">{severity}</span> <span class="text">{message}</span></p>)}
          {each.output.trim() && <Output {...each} />}
        </div>
      ))}
      {more}
      {!attempts.length && <Empty>No attempt has been checked.</Empty>}
    </Fold>
  );
}

export function Verifications() {
  const { verifications } = usePage();
  const rank = ({ red, passed }: Verification) => (red ? 0 : passed ? 2 : 1);
  const [shown, more] = useFirst([...verifications.entries()].sort(([, a], [, b]) => rank(a) - rank(b)), 10);
  const note = `${count(verifications.filter(({ passed }) => passed).length)} of ${plural(verifications.length, "check")} passed`;
  return <Card title="Verification" note={note} kind="checks">{shown.map(([index, each]) => <Check key={index} verification={each} />)}{more}</Card>;
}
