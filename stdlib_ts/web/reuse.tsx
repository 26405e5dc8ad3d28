// For an amended run: what was reused, and why the rest was not.

import { arrows, CallName } from "./calls.tsx";
import { money, plural } from "./format.ts";
import type { Call } from "./model.ts";
import { toCall } from "./route.ts";
import { Card, usePage, usePaged } from "./widgets.tsx";

function Group({ title, note, calls, why }: { title: string; note: string; calls: Call[]; why: (call: Call) => string }) {
  const [shown, pager] = usePaged(calls, 50);
  return calls.length ? (
    <Card title={title} note={`${plural(calls.length, "call")}${note}`} tools={pager} kind="reasons">
      <div onKeyDown={arrows}>{shown.map((call) => <a key={call.n} class="row" href={toCall(call.n)}><CallName call={call} /><span>{why(call)}</span></a>)}</div>
    </Card>
  ) : null;
}

export function Reuse() {
  const { calls, run } = usePage();
  const origin = (call: Call) => `from run ${call.from}${call.rechecked ? ", rechecked against the changes" : ""}`;
  const saving = run.savedUsd ? `, saving ${money(run.savedUsd)} in all` : "";
  const why = (call: Call) => call.reason ?? (call.kind.startsWith("artifact.") ? "artifacts are always published afresh" : "");
  return (
    <div class="cards">
      <Group title="Not reused" note="" calls={calls.filter((call) => !call.from)} why={why} />
      <Group title="Reused, unchecked" note=", kept over a change that may matter" calls={calls.filter((call) => call.from && call.unchecked)} why={(call) => call.doubt ?? origin(call)} />
      <Group title="Reused" note={saving} calls={calls.filter((call) => call.from && !call.unchecked)} why={origin} />
    </div>
  );
}
