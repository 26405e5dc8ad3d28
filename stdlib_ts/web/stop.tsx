// The button that stops a run.

import { useState } from "preact/hooks";
import { load } from "./source.ts";
import { Alert, usePage } from "./widgets.tsx";

export function Stop() {
  const { run } = usePage();
  const [{ step, problem }, setState] = useState<{ step?: "asked" | "sent"; problem?: string }>({});
  function press(event: MouseEvent): void {
    if (step === "sent" || event.detail > 1) return;
    setState({ step: step ? "sent" : "asked" });
    // It may be resumed before the page has seen it stopped, so only the reply can end the wait.
    if (step) load(`runs/${run.runId}/stop`, {}).then(() => setState({}), (error: Error) => setState({ problem: error.message }));
  }
  return (
    <div class="stop">
      {step === "asked" && <span class="note">Finished work is kept, and it can be resumed.</span>}
      <button key="stop" class={step ? "danger" : ""} aria-disabled={step === "sent"} onClick={press}>{step === "sent" ? "Stopping…" : step ? "Stop it now" : "Stop run"}</button>
      {step === "asked" && <button onClick={(event) => event.detail < 2 && setState({})}>Keep going</button>}
      <Alert text={problem} />
    </div>
  );
}
