// What a watcher can do to a run: stop it, and answer its questions.

import { useState } from "preact/hooks";
import { Json } from "./code.tsx";
import { cell } from "./format.ts";
import { Markdown } from "./markdown.tsx";
import type { Question, Schema } from "./model.ts";
import { exported, load, visible } from "./source.ts";
import { Alert, Fold, usePage } from "./widgets.tsx";

function useAction(action: string) {
  const { run } = usePage();
  const [state, setState] = useState<{ sent?: boolean; problem?: string }>({});
  function send(body: object): void {
    if (state.sent) return;
    setState({ sent: true });
    load(`runs/${run.runId}/${action}`, body).catch((error: Error) => setState({ problem: error.message }));
  }
  return { ...state, send };
}

export function Stop() {
  const { sent, problem, send } = useAction("stop");
  const [asked, setAsked] = useState(false);
  return (
    <div class="stop">
      {asked && !sent && <span class="note">Finished work is kept, and it can be resumed.</span>}
      <button key="stop" class={asked ? "danger" : ""} aria-disabled={sent} onClick={() => (asked ? send({}) : setAsked(true))}>{sent ? "Stopping…" : asked ? "Stop it now" : "Stop run"}</button>
      {asked && !sent && <button onClick={() => setAsked(false)}>Keep going</button>}
      <Alert text={problem} />
    </div>
  );
}

/** Every value that the type allows, if they can be listed. */
function choices(schema: Schema): unknown[] | undefined {
  if (schema.anyOf) {
    const parts = schema.anyOf.map(choices);
    return parts.every(Boolean) ? parts.flat() : undefined;
  }
  return schema.enum ?? ("const" in schema ? [schema.const] : schema.type === "boolean" ? [true, false] : undefined);
}

export function QuestionForm({ question: { id, question, schema: json } }: { question: Question }) {
  const { sent, problem, send } = useAction("answer");
  const [text, setText] = useState("");
  const schema: Schema | null = JSON.parse(json);
  const options = schema && choices(schema);
  const answer = (given: string) => send({ question: id, answer: given });
  return (
    <section class="banner question" aria-label="Question">
      <h2>{exported ? "Unanswered question" : "Waiting for your answer"}</h2>
      <Markdown text={question} />
      {exported ? null : options && options.length <= 12 ? (
        <div class="choices">
          {options.map((value) => <button class="primary" disabled={sent} onClick={() => answer(JSON.stringify(value))}>{value === true ? "Yes" : value === false ? "No" : visible(cell(value)) || JSON.stringify(value)}</button>)}
        </div>
      ) : (
        <>
          <div class="choices">
            <textarea aria-label="Answer" rows={2} placeholder={`${schema ? "JSON" : "Your answer"} (Ctrl+Enter sends)`} value={text} onInput={(event) => setText(event.currentTarget.value)}
              onKeyDown={(event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && text && answer(text)} />
            <button class="primary" disabled={sent || !text} onClick={() => answer(text)}>Answer</button>
          </div>
          {schema && <Fold kind="aside" summary="The type that the answer must fit"><Json value={schema} /></Fold>}
        </>
      )}
      <Alert text={problem} />
    </section>
  );
}
