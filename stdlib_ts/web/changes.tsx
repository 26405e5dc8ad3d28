// What a run changed, file by file: in the workspace, through the work that it reused, and in each worktree.

import { useMemo, useState } from "preact/hooks";
import { CallName } from "./calls.tsx";
import { count, plural } from "./format.ts";
import { differsInAccents, type File, type Line, piecesOf, split } from "./patch.ts";
import { toCall } from "./route.ts";
import { download, useLoaded } from "./source.ts";
import { Card, Empty, Fold, useFirst, usePage, usePaged, When } from "./widgets.tsx";

interface Diff { base64: string; authors: [path: string, calls: number[]][]; merged: boolean }
interface Part { title: string; path: string; file: string; nothing: string; about?: string }

const LONG_LINE = 5000;

const Tally = ({ added, removed }: { added: number; removed: number }) => <span class="tally"><ins>+{count(added)}</ins> <del>−{count(removed)}</del></span>;

function Text({ line, accents }: { line: Line; accents: boolean }) {
  const [whole, setWhole] = useState(line.text.length <= LONG_LINE);
  const pieces = piecesOf(whole ? line : { ...line, text: line.text.slice(0, LONG_LINE).replace(/[\x80-\xff]+$/, "") }, accents);
  return (
    <span>
      {pieces.map(({ text, sign, blank }) => (sign || blank ? <em class={blank ?? "sign"}>{text}</em> : text))}
      {!whole && <button class="more" onClick={() => setWhole(true)}>Show the whole line</button>}
    </span>
  );
}

function Lines({ file: { lines }, authors }: { file: File; authors: number[] }) {
  const { calls } = usePage();
  const [shown, more] = useFirst(lines, 400);
  const [by, others] = useFirst(authors.flatMap((n) => calls.find((call) => call.n === n) ?? []), 6);
  const accents = useMemo(() => differsInAccents(lines), [lines]);
  const sign = { added: "+", removed: "−", same: " ", hunk: "" };
  return (
    <>
      {by.length > 0 && <p class="authors">Changed by {by.map((call) => <a href={toCall(call.n)}><CallName call={call} /></a>)}{others}</p>}
      {!lines.length && <Empty>There is no text to compare.</Empty>}
      <div class="lines diff">{shown.map((line) => <div class={line.kind}><i>{line.before}</i><i>{line.after}</i><b>{sign[line.kind]}</b><Text line={line} accents={accents} /></div>)}</div>
      {more}
    </>
  );
}

function Patch({ part, diff: { base64, authors, merged } }: { part: Part; diff: Diff }) {
  const { notes, files } = useMemo(() => split(atob(base64)), [base64]);
  const [shown, pager] = usePaged(files, 50);
  const [total, by] = [(key: "added" | "removed") => files.reduce((sum, file) => sum + file[key], 0), new Map(authors)];
  if (!files.length && !notes.length) return <Card title={part.title} note={part.nothing} kind="bare" />;
  const note = <>{plural(files.length, "file")} changed{merged ? ", and merged" : part.about} <Tally added={total("added")} removed={total("removed")} /></>;
  return (
    <Card title={part.title} note={note} tools={<button onClick={() => download(part.file, base64)}>Download</button>} kind="changes">
      {notes.map((text) => <p class="banner">{text}</p>)}
      {shown.map((file, index) => (
        <Fold key={file.path} open={index < 12 && file.lines.length > 0} summary={<><code>{file.path}</code>{file.state && <span class="kind">{file.state}</span>}<Tally added={file.added} removed={file.removed} /></>}>
          <Lines file={file} authors={by.get(file.path) ?? []} />
        </Fold>
      ))}
      {pager}
    </Card>
  );
}

function Section({ part }: { part: Part }) {
  const { run } = usePage();
  const loaded = useLoaded<Diff>(`runs/${run.runId}/${part.path}`, run.status === "running" && 3000);
  return loaded.value ? <Patch part={part} diff={loaded.value} /> : <Card title={part.title}><When loaded={loaded}>{() => null}</When></Card>;
}

export function Changes() {
  const { run: { runId, amendedFrom }, worktrees } = usePage();
  const [trees, pager] = usePaged(worktrees, 4);
  const elsewhere = amendedFrom || worktrees.length > 0;
  const parts: Part[] = [
    { title: "Workspace", path: "diff", file: `${runId}.patch`, nothing: elsewhere ? "Nothing new was written here." : "The run has changed no files." },
    ...(amendedFrom ? [{ title: "Reused work", path: "reused-diff", file: `${runId}-reused.patch`, nothing: "None of it wrote to the workspace.", about: " by earlier runs" }] : []),
    ...trees.map(({ name, key }) => ({ title: `Worktree ${name}`, path: `worktrees/${key}`, file: `${runId}-${name}.patch`, nothing: "It has no changes.", about: ", not merged" })),
  ];
  return <div class="cards">{parts.map((part) => <Section key={part.path} part={part} />)}{pager}</div>;
}
