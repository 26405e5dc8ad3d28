// The run's diff, file by file.

import { useMemo } from "preact/hooks";
import { count, plural, shorten } from "./format.ts";
import { download, textOf, useLoaded } from "./source.ts";
import { Card, Empty, Fold, useFirst, usePage, usePaged, When } from "./widgets.tsx";

interface Line { kind: "added" | "removed" | "same" | "hunk"; text: string; before?: number; after?: number }
interface File { path: string; state: string; lines: Line[]; added: number; removed: number }

/** From `a/PATH b/PATH`, where both are the same, and quoted as in C if need be. */
function pathOf(pair: string): string {
  const half = pair.slice((pair.length + 1) / 2);
  if (!half.startsWith('"')) return half.slice(2);
  const bytes = (run: string) => new TextDecoder().decode(Uint8Array.from(run.split("\\").slice(1), (octal) => parseInt(octal, 8)));
  return half.slice(3, -1).replace(/\\(["\\])|(?:\\[23]\d\d)+/g, (run, quoted?: string) => quoted ?? bytes(run));
}

function split(patch: string): { notes: string[]; files: File[] } {
  const [notes, files]: [string[], File[]] = [[], []];
  let [before, after] = [0, 0];
  for (const line of patch.split("\n")) {
    const [file, hunk, text] = [files.at(-1), /^@@ -(\d+)\S* \+(\d+)/.exec(line), line.slice(1)];
    if (line.startsWith("diff --git ")) files.push({ path: pathOf(line.slice(11)), state: "", lines: [], added: 0, removed: 0 });
    else if (!file) notes.push(line.replace(/^# ?/, ""));
    else if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      file.lines.push({ kind: "hunk", text: line });
    } else if (!file.lines.length) {
      const state = /^(new|deleted) file |^GIT (binary) |^(new mode \d+)/.exec(line)?.slice(1).find(Boolean);
      if (state) file.state = `${file.state} ${state}`.trim();
    } else if (line[0] === "+") file.added++, file.lines.push({ kind: "added", text, after: after++ });
    else if (line[0] === "-") file.removed++, file.lines.push({ kind: "removed", text, before: before++ });
    else if (line[0] === " ") file.lines.push({ kind: "same", text, before: before++, after: after++ });
    else if (line) file.lines.push({ kind: "hunk", text: line });
  }
  return { notes: notes.filter(Boolean), files };
}

const Tally = ({ added, removed }: { added: number; removed: number }) => <span class="tally"><ins>+{count(added)}</ins> <del>−{count(removed)}</del></span>;

function Lines({ lines }: { lines: Line[] }) {
  const [shown, more] = useFirst(lines, 400);
  if (!lines.length) return <Empty>There is no text to compare.</Empty>;
  const sign = { added: "+", removed: "−", same: " ", hunk: "" };
  return <><div class="lines diff">{shown.map(({ kind, text, before, after }) => <div class={kind}><i>{before}</i><i>{after}</i><b>{sign[kind]}</b><span>{shorten(text, 5000)}</span></div>)}</div>{more}</>;
}

function Patch({ base64 }: { base64: string }) {
  const { run } = usePage();
  const { notes, files } = useMemo(() => split(textOf(base64)), [base64]);
  const [shown, pager] = usePaged(files, 50);
  const total = (key: "added" | "removed") => files.reduce((sum, file) => sum + file[key], 0);
  if (!files.length && !notes.length) return <Empty>The run has changed no files.</Empty>;
  return (
    <Card title={`${plural(files.length, "file")} changed`} note={<Tally added={total("added")} removed={total("removed")} />} tools={<button onClick={() => download(`${run.runId}.patch`, base64)}>Download</button>} kind="changes">
      {notes.map((note) => <p class="banner">{note}</p>)}
      {shown.map((file, index) => (
        <Fold key={file.path} open={index < 12 && file.lines.length > 0} summary={<><code class="clip">{file.path}</code>{file.state && <span class="kind">{file.state}</span>}<Tally added={file.added} removed={file.removed} /></>}>
          <Lines lines={file.lines} />
        </Fold>
      ))}
      {pager}
    </Card>
  );
}

export function Changes() {
  const { run } = usePage();
  const loaded = useLoaded<{ base64: string }>(`runs/${run.runId}/diff`, run.status === "running" && 3000);
  return <When loaded={loaded}>{({ base64 }) => <Patch base64={base64} />}</When>;
}
