// What the script logged and reported.

import { useRef } from "preact/hooks";
import { duration, plural } from "./format.ts";
import { useLoaded } from "./source.ts";
import { Scalar } from "./values.tsx";
import { Card, Empty, usePage, usePaged, When } from "./widgets.tsx";

function Reports({ reports }: { reports: unknown[] }) {
  const [shown, pager, start] = usePaged(reports, 50);
  return <><div class="lines log">{shown.map((item, index) => <div key={start + index}><i>{start + index + 1}</i><Scalar value={JSON.stringify(item)} /></div>)}</div>{pager}</>;
}

function Reported() {
  const { run } = usePage();
  const loaded = useLoaded<{ reports: unknown[] }>(`runs/${run.runId}/reports`, run.status === "running" && 3000);
  return <Card title="Reports" note={plural(run.reports, "item")}><When loaded={loaded}>{({ reports }) => <Reports reports={reports} />}</When></Card>;
}

export function Log() {
  const { logs, run } = usePage();
  // One that has been followed stays at its end.
  const followed = useRef(false);
  followed.current ||= run.status === "running";
  const [shown, pager, start] = usePaged(logs, 200, "", followed.current ? logs.length : 0);
  return (
    <div class="cards">
      <Card title="Log" note={plural(logs.length, "line")} tools={pager}>
        {logs.length ? (
          <div class="lines log">{shown.map(([time, message], index) => <div key={start + index}><i>{duration(run.pauses.reduce((sum, [from, to]) => sum - (to <= time ? to - from : 0), time - run.startedAt))}</i><Scalar value={message} /></div>)}</div>
        ) : <Empty>The script has logged nothing.</Empty>}
      </Card>
      {run.reports > 0 && <Reported />}
    </div>
  );
}
