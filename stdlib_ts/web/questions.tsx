// A run's waiting questions, and the forms that answer them.

import { useEffect, useRef, useState } from "preact/hooks";
import { Json } from "./code.tsx";
import { cell, shorten } from "./format.ts";
import type { Question, Schema } from "./model.ts";
import { exported, load, visible } from "./source.ts";
import { Alert, Fold, useFirst, usePage } from "./widgets.tsx";

/** A question that has just come, or moved up, takes no answer for so long: the click was meant for another. */
const SETTLING_MS = 700;

/** An answer that has been sent. It was refused if it has a `problem`. */
interface Sent { question: Question; answer: string; problem?: string }

/** Every value that the type allows, if they can be listed. */
function choices(schema: Schema): unknown[] | undefined {
  if (schema.anyOf) {
    const parts = schema.anyOf.map(choices);
    return parts.every(Boolean) ? parts.flat() : undefined;
  }
  return schema.enum ?? ("const" in schema ? [schema.const] : schema.type === "boolean" ? [true, false] : undefined);
}

function useSettled(place: string): boolean {
  const [settled, setSettled] = useState<string>();
  useEffect(() => {
    const timer = setTimeout(() => setSettled(place), SETTLING_MS);
    return () => clearTimeout(timer);
  }, [place]);
  return settled === place;
}

function Form({ question, place, sent, send }: { question: Question; place: string; sent?: Sent; send: (answer: string) => void }) {
  const [text, setText] = useState("");
  const schema: Schema | null = JSON.parse(question.schema);
  const options = schema && choices(schema);
  const [settled, busy] = [useSettled(place), sent && !sent.problem];
  const button = (answer: string, label: string) => (
    <button class="primary" disabled={busy || !settled || !answer} onClick={(event) => event.detail < 2 && send(answer)}>{label}</button>
  );
  return (
    <section class="banner question" aria-label="Question">
      <h2>{exported ? "Unanswered question" : "Waiting for your answer"} <span class="note">{question.agent === null ? "the script asks" : `${question.agent} asks`}</span></h2>
      <p class="text">{question.question}</p>
      {exported ? null : options && options.length <= 12 ? (
        <div class="choices">
          {options.map((value) => button(JSON.stringify(value), value === true ? "Yes" : value === false ? "No" : visible(cell(value)) || JSON.stringify(value)))}
        </div>
      ) : (
        <>
          <div class="choices">
            <textarea aria-label="Answer" rows={2} placeholder={`${schema ? "JSON" : "Your answer"} (Ctrl+Enter sends)`} value={text} onInput={(event) => setText(event.currentTarget.value)}
              onKeyDown={(event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && text && send(text)} />
            {button(text, "Answer")}
          </div>
          {schema && <Fold kind="aside" summary="The type that the answer must fit"><Json value={schema} /></Fold>}
        </>
      )}
      <Alert text={sent?.problem} />
    </section>
  );
}

/** It outlasts its question, which is usually gone because someone else answered it. */
const Unused = ({ sent: { question, answer, problem }, dismiss }: { sent: Sent; dismiss: () => void }) => (
  <section class="banner failed" role="alert">
    <h2>Your answer may not have been used</h2>
    <p class="text">{shorten(question.question, 300)}</p>
    <p class="text">You answered: {visible(answer)}</p>
    <p class="text">{problem}</p>
    <p><button onClick={dismiss}>Dismiss</button></p>
  </section>
);

export function Questions() {
  const { run, questions } = usePage();
  const [shown, more] = useFirst(questions, 3);
  // Not state, which a second event before the next drawing would find unchanged.
  const all = useRef(new Map<string, Sent>()).current;
  const [, redraw] = useState({});
  function send(question: Question, answer: string): void {
    if (all.has(question.id) && !all.get(question.id)?.problem) return;
    all.set(question.id, { question, answer });
    redraw({});
    load(`runs/${run.runId}/answer`, { question: question.id, answer }).catch((error: Error) => {
      all.set(question.id, { question, answer, problem: error.message });
      redraw({});
    });
  }
  const unused = [...all.values()].filter(({ question, problem }) => problem && !questions.some(({ id }) => id === question.id));
  return (
    <>
      {shown.map((question, index) => (
        <Form key={question.id} question={question} place={shown.slice(0, index).map(({ id }) => id).join()} sent={all.get(question.id)} send={(answer) => send(question, answer)} />
      ))}
      {more}
      {unused.map((sent) => <Unused key={sent.question.id} sent={sent} dismiss={() => (all.delete(sent.question.id), redraw({}))} />)}
    </>
  );
}
