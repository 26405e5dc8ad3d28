// The script and its other files as they were run, with the line that failed, its warnings, and the calls that each line made.

import { useEffect, useMemo, useRef } from "preact/hooks";
import { highlightedLines } from "./code.tsx";
import { plural } from "./format.ts";
import { toCall } from "./route.ts";
import { Value } from "./values.tsx";
import { Card, usePage, usePaged } from "./widgets.tsx";

export function Script({ line, file }: { line?: string; file?: string }) {
  const { source, files, run, args } = usePage();
  const [inFile, target] = line ? [file ?? "", Number(line)] : [run.error?.file ?? "", run.error?.line ?? 0];
  return (
    <div class="cards">
      {Object.keys(args).length > 0 && <Card title="Arguments"><div class="padded"><Value value={args} /></div></Card>}
      {[["", source], ...files].map(([name, text]) => <Listing key={name} file={name} source={text} target={name === inFile ? target : 0} />)}
    </div>
  );
}

function Listing({ file, source, target }: { file: string; source: string; target: number }) {
  const { run, diagnostics, calls } = usePage();
  const isHere = (one: { file?: string }) => (one.file ?? "") === file;
  const error = run.error && isHere(run.error) ? run.error : undefined;
  const lines = useMemo(() => highlightedLines(source.replace(/\r\n?/g, "\n").trimEnd(), "typescript"), [source]);
  const made = useMemo(() => Map.groupBy(calls.filter(isHere), (call) => call.line), [calls, file]);
  const problems = Map.groupBy([...(error ? [{ ...error, severity: "error" }] : []), ...diagnostics.filter(isHere)], (problem) => problem.line);
  const [shown, pager, start] = usePaged(lines, 2000, String(target), Math.max(0, target - 1));
  const marked = useRef<HTMLDivElement>(null);
  useEffect(() => void marked.current?.scrollIntoView({ block: "center" }), [target]);
  return (
    <Card title={file || "Script"} note={plural(lines.length, "line")} tools={pager}>
      <div class="lines script">
        {shown.map((content, index) => {
          const number = start + index + 1;
          const own = made.get(number) ?? [];
          const failed = own.filter(({ state }) => state === "failed");
          return (
            <>
              <div ref={number === target ? marked : undefined} class={number === error?.line ? "failing" : number === target ? "marked" : ""}>
                <i>{number}</i>
                <span>{content}</span>
                {own.length > 0 && <a class={failed.length ? "failed" : ""} href={toCall((failed[0] ?? own[0]).n)}>{plural(own.length, "call")}{failed.length > 0 && `, ${failed.length} failed`}</a>}
              </div>
              {problems.get(number)?.map(({ severity, code, message }) => <p class={`banner ${severity === "error" ? "failed" : "stopped"}`}><b>{code}</b> {message}</p>)}
            </>
          );
        })}
      </div>
    </Card>
  );
}
