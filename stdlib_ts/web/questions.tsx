// A run's waiting questions, and the forms that answer them.

import { useEffect, useRef, useState } from "preact/hooks";
import { Json } from "./code.tsx";
import { cell, shorten } from "./format.ts";
import type { Question, Schema } from "./model.ts";
import { exported, load, visible } from "./source.ts";
import { Alert, Fold, useFirst, usePage } from "./widgets.tsx";

/** A question that has just come, or moved up, takes no answer for so long: the click was meant for another. */
const SETTLING_MS = 700;

/** An answer that is being typed, has been sent, or has been refused for a `problem`. */
interface Reply { question: Question; answer: string; sent?: true; problem?: string }

/** Every value that the type allows, if they can be listed. */
function choices(schema: Schema): unknown[] | undefined {
  if (schema.anyOf) {
    const parts = schema.anyOf.map(choices);
    return parts.every(Boolean) ? parts.flat() : undefined;
  }
  return schema.enum ?? ("const" in schema ? [schema.const] : schema.type === "boolean" ? [true, false] : schema.type === "null" ? [null] : undefined);
}

function useSettled(place: string): boolean {
  const [settled, setSettled] = useState<string>();
  useEffect(() => {
    const timer = setTimeout(() => setSettled(place), SETTLING_MS);
    return () => clearTimeout(timer);
  }, [place]);
  return settled === place;
}

interface FormProps { question: Question; place: string; reply?: Reply; type: (answer: string) => void; send: (answer: string) => void }

function Form({ question, place, reply, type, send }: FormProps) {
  const text = reply?.answer ?? "";
  const schema: Schema | null = JSON.parse(question.schema);
  const options = schema && choices(schema);
  const settled = useSettled(place);
  const button = (answer: string, label: string) => (
    <button class="primary" disabled={reply?.sent || !settled || !answer} onClick={(event) => event.detail < 2 && send(answer)}>{label}</button>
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
            <textarea aria-label="Answer" rows={2} placeholder={`${schema ? "JSON" : "Your answer"} (Ctrl+Enter sends)`} value={text} readOnly={reply?.sent} onInput={(event) => type(event.currentTarget.value)}
              onKeyDown={(event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && text && send(text)} />
            {button(text, "Answer")}
          </div>
          {schema && <Fold kind="aside" summary="The type that the answer must fit"><Json value={schema} /></Fold>}
        </>
      )}
      <Alert text={reply?.problem} />
    </section>
  );
}

/** It outlasts its question, which is usually gone because someone else answered it. */
const Unused = ({ reply: { question, answer, problem }, dismiss }: { reply: Reply; dismiss: () => void }) => (
  <section class="banner failed" role="alert">
    <h2>{problem ? "Your answer has not been confirmed" : "Your answer was not sent"}</h2>
    <p class="text">{shorten(question.question, 300)}</p>
    <p class="text">Your answer: {visible(answer)}</p>
    <p class="text">{problem ?? "The question no longer waits for one."}</p>
    <p><button onClick={dismiss}>Dismiss</button></p>
  </section>
);

export function Questions() {
  const { run, questions } = usePage();
  const [shown, more] = useFirst(questions, 3);
  // Not state, which a second event before the next drawing would find unchanged.
  const replies = useRef(new Map<string, Reply>()).current;
  const [, redraw] = useState({});
  const note = (reply: Reply) => (replies.set(reply.question.id, reply), redraw({}));
  function send(question: Question, answer: string): void {
    if (replies.get(question.id)?.sent) return;
    note({ question, answer, sent: true });
    load(`runs/${run.runId}/answer`, { question: question.id, answer }).catch((error: Error) => note({ question, answer, problem: error.message }));
  }
  const unused = [...replies.values()].filter(({ question, answer, sent }) => answer && !sent && !questions.some(({ id }) => id === question.id));
  return (
    <>
      {shown.map((question, index) => (
        <Form key={question.id} question={question} place={shown.slice(0, index).map(({ id }) => id).join()} reply={replies.get(question.id)}
          type={(answer) => note({ question, answer })} send={(answer) => send(question, answer)} />
      ))}
      {more}
      {unused.map((reply) => <Unused key={reply.question.id} reply={reply} dismiss={() => note({ question: reply.question, answer: "" })} />)}
    </>
  );
}
