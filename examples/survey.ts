/* workflow
description: Sizes up a folder by file type, and lists its longest files and the notes left in its comments.
whenToUse: On first meeting a repository. It has no agents and changes nothing, so it needs no key or approval.
args:
  folder: { type: string, default: ".", description: The part of the workspace to look at. }
  top: { type: number, default: 5, description: How many entries each list shows. }
*/
const VENDORED = /(^|\/)(node_modules|\.venv|venv|__pycache__)\//;
/** Lock files, minified files, and objects that are named by their hash. */
const GENERATED = /(\.lock|-lock\.(json|yaml)|\.min\.(js|css)|[0-9a-f]{32})$/;
const BINARY = /\.(png|jpe?g|gif|webp|ico|pdf|zip|gz|xz|jar|whl|so|woff2?|ttf|mp[34]|docx|xlsx|pptx|sqlite)$/i;
const NOTE = /(?:\/\/|\/\*|#|--|^\s*[*-]?)\s*((?:TODO|FIXME|HACK|XXX)\b.*)/;

const root = args.folder === "." ? "" : `${args.folder.replace(/\/+$/, "")}/`;
const skipped: string[] = [];
const overCap = (error: unknown) => error instanceof WorkflowError && error.code === "WorldReadCapExceeded";

/** A glob rejects when it has too many results, so a large tree is listed by the start of each file's name. */
async function list(start: string): Promise<string[]> {
  const pattern = `${root}**/${start}*`;
  try {
    return await files.glob(pattern);
  } catch (error) {
    if (!overCap(error)) throw error;
    if (start) {
      skipped.push(`${pattern} (too many files: narrow it with --arg folder=...)`);
      return [];
    }
    const starts = [..."abcdefghijklmnopqrstuvwxyz", "[A-M]", "[N-Z]", "[!a-zA-Z]"];
    return (await Promise.all(starts.map(list))).flat().sort();
  }
}

artifact.metrics("totals", {
  title: "Totals",
  metrics: [
    { field: "files", label: "Text files" },
    { field: "lines", label: "Lines" },
    { field: "notes", label: "Notes" },
  ],
});
artifact.chart("types", {
  title: "Lines by file type",
  type: "bar",
  x: { field: "type", label: "Type" },
  y: { field: "lines", label: "Lines" },
});

const measured: { path: string; type: string; lines: number }[] = [];
const notes: string[] = [];
for (const path of await list("")) {
  if ([VENDORED, GENERATED, BINARY].some((kind) => kind.test(path.slice(root.length)))) continue;
  let text: string;
  try {
    text = await files.read(path);
  } catch (error) {
    if (!(error instanceof WorkflowError)) throw error;
    skipped.push(`${path} (${error.code})`);
    continue;
  }
  const lines = text ? text.replace(/\r?\n$/, "").split(/\r?\n/) : [];
  const type = /[^/](\.\w+)$/.exec(path)?.[1]?.toLowerCase() ?? "(none)";
  measured.push({ path, type, lines: lines.length });
  lines.forEach((line, index) => {
    const note = NOTE.exec(line.slice(0, 300))?.[1];
    if (note) notes.push(`${path}:${index + 1}  ${note.slice(0, 100)}`);
  });
}
if (!measured.length && !skipped.length) return `There are no text files in ${root || "this folder"}.`;

const sum = (group: { lines: number }[]) => group.reduce((total, file) => total + file.lines, 0);
const longestFirst = (a: { lines: number }, b: { lines: number }) => b.lines - a.lines;
const types = [...Map.groupBy(measured, (file) => file.type)]
  .map(([type, group]) => ({ type, files: group.length, lines: sum(group) }))
  .sort(longestFirst);
for (const row of types) report(row, "types");
report({ files: measured.length, lines: sum(measured), notes: notes.length }, "totals");

const count = (n: number, noun: string) => `${n} ${noun}${n === 1 ? "" : "s"}`;
const bar = (lines: number) => "█".repeat(Math.ceil((30 * lines) / (types[0]?.lines || 1)));
function section(title: string, rows: string[]): string[] {
  const rest = rows.length > args.top ? [`and ${rows.length - args.top} more`] : [];
  return rows.length ? ["", title, ...[...rows.slice(0, args.top), ...rest].map((row) => `  ${row}`.trimEnd())] : [];
}
const longest = measured.toSorted(longestFirst).slice(0, args.top);
return [
  `${count(sum(measured), "line")} in ${count(measured.length, "text file")}, with ${count(notes.length, "note")}.`,
  ...section("Lines by type", types.map((row) => `${`${row.lines}`.padStart(7)}  ${row.type.padEnd(7)} ${bar(row.lines)}`)),
  ...section("Longest files", longest.map((file) => `${`${file.lines}`.padStart(7)}  ${file.path}`)),
  ...section("Notes", notes),
  ...section("Not counted", skipped),
].join("\n");
