/* workflow
description: Gives each file that matches a pattern to its own agent to migrate, then searches again for what is left.
whenToUse: For a change across many files that needs more judgement than search and replace.
args:
  pattern: { type: string, required: true, description: "A regular expression for the old form, such as 'utcnow\\('." }
  change: { type: string, required: true, description: What to turn it into. }
  glob: { type: string, description: "The files to search, such as src/**. Default: all." }
  check: { type: string, description: "A shell command that must pass at the end, such as npm test." }
*/
interface Edit {
  /** One sentence on what you changed, or on why you left a use alone. */
  note: string;
}

const search = async () => Map.groupBy(await files.grep(args.pattern, args.glob), (match) => match.path);

phase("Find");
const before = await search();
if (!before.size) return { migrated: [], unfinished: [] };

artifact.table("files", {
  title: "Files",
  key: "path",
  columns: [{ field: "path" }, { field: "status" }, { field: "uses" }, { field: "left" }, { field: "note" }],
});

phase("Migrate");
const rows = await Promise.all(
  [...before].map(async ([path, matches]) => {
    const row = { path, uses: matches.length };
    report({ ...row, status: "waiting" }, "files");
    try {
      const { note } = await agent(`migrate ${path}`).ask<Edit>(
        `Migrate ${path}: ${args.change}\n` +
          "Edit no other file, since other agents are working on those. The old form is on these lines:\n" +
          matches.map((match) => `${match.line}: ${match.text.slice(0, 200)}`).join("\n"),
      );
      report({ ...row, status: "edited", note }, "files");
      return { ...row, note, failed: false };
    } catch (error) {
      if (!(error instanceof WorkflowError)) throw error;
      return { ...row, note: error.message, failed: true };
    }
  }),
);

// A second search, not an agent's word, says which files are finished.
phase("Check");
const after = await search();
const result = { migrated: [] as string[], unfinished: [] as string[] };
for (const { failed, ...row } of rows) {
  const left = after.get(row.path)?.length ?? 0;
  const status = failed || left ? "unfinished" : "migrated";
  result[status].push(row.path);
  report({ ...row, left, status }, "files");
}
if (args.check) {
  const { exitCode, stdout, stderr } = await world.run("sh", ["-c", args.check], { output: { tail: 1500 } });
  if (exitCode !== 0) throw new Error(`\`${args.check}\` fails after the migration:\n${stdout}${stderr}`);
}
return result;
