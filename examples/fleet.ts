/* workflow
description: Changes each file in a worktree of its own, merges only those whose test passes, then runs the whole suite.
whenToUse: For a change across many files, where each file has a test and a half-finished one must not get in.
args:
  glob: { type: string, required: true, description: "The files to change, such as src/*.py." }
  change: { type: string, required: true, description: What to do to each. }
  test: { type: string, required: true, description: "A shell command that tests one file. $FILE is its path, and $NAME its name with no folder or extension." }
  suite: { type: string, required: true, description: A shell command that must pass at the end. }
  protect: { type: string, default: "tests/**", description: What the agents may not change. }
  link: { type: string, description: "An ignored folder that the tests need, such as node_modules." }
  setup: { type: string, description: "A shell command that installs what the tests need instead, as on a cluster." }
  attempts: { type: number, default: 3, description: How many tries each file gets. }
  commit: { type: boolean, default: false, description: "Once the suite passes, make one commit for each merged file, with any uncommitted lines of yours in it." }
*/
interface Row { path: string; status: "merged" | "unchanged" | "red" | "conflict" | "failed"; attempts: number; note: string }

const paths = await files.glob(args.glob);
if (!paths.length) throw new Error(`No file matches ${args.glob}.`);

artifact.board("files", {
  title: "Files",
  key: "path",
  status: "status",
  columns: ["working", "merged", "unchanged", "red", "conflict", "failed"],
  detail: [{ field: "attempts" }, { field: "note" }],
});

async function migrate(path: string): Promise<Row> {
  const tree = await worktree(path, { link: args.link ? [args.link] : [], setup: args.setup });
  const env = { FILE: path, NAME: path.replace(/^.*\/|\.[^./]*$/g, "") };
  const outcome = await verify.loop(path, {
    task: `Change ${path}: ${args.change}\nEdit no other file, since other agents are working on those.`,
    check: verify.command("sh", ["-c", args.test], { env }),
    worktree: tree,
    protect: [args.protect],
    // Scratch files are put back before the check, so they neither merge nor conflict.
    only: [path.replace(/[*?[\]{}\\]/g, "\\$&")],
    maxAttempts: args.attempts,
  });
  const row = { path, attempts: outcome.attempts.length, note: outcome.summary };
  // A worktree that is not merged is kept, for a person to look at or for an amend to carry on.
  if (!outcome.passed) return { ...row, status: "red" };
  const { merged, changed, conflicts } = await tree.merge();
  if (!merged) return { ...row, status: "conflict", note: `conflicts in ${conflicts.join(", ")}` };
  // A test that passed before passes on a file that nobody touched.
  if (![...outcome.changed, ...changed].includes(path)) return { ...row, status: "unchanged", note: "the agent left it as it was" };
  return { ...row, status: "merged" };
}

/** Commits this file alone, and nothing if it is committed already, so a resume or an amend can repeat it. */
async function commit(path: string): Promise<void> {
  const line = 'git add --all -- "$1" && { git diff --cached --quiet -- "$1" || git commit --message "$2" -- "$1"; }';
  const message = `${path}: ${args.change.split("\n")[0]}`;
  const ran = await world.run("sh", ["-c", line, "sh", path, message], { env: { GIT_LITERAL_PATHSPECS: "1" } });
  if (ran.exitCode !== 0) throw new Error(`${path} is merged, but could not be committed:\n${ran.stdout}${ran.stderr}`);
}

phase("Migrate");
const rows = await Promise.all(
  paths.map(async (path) => {
    report({ path, status: "working" }, "files");
    const row = await migrate(path).catch((error): Row => {
      if (!(error instanceof WorkflowError)) throw error;
      return { path, status: "failed", attempts: 0, note: error.message };
    });
    report(row, "files");
    return row;
  }),
);

// Changes that each pass alone can still fail together.
phase("Whole suite");
const suite = await verify.run("whole suite", verify.command("sh", ["-c", args.suite]));

const [merged, unchanged] = ["merged", "unchanged"].map((status) => rows.filter((row) => row.status === status).map((row) => row.path));
if (args.commit && suite.passed) {
  phase("Commit");
  for (const path of merged) await commit(path);
}

const left = rows.filter((row) => row.status !== "merged");
if (left.length > unchanged.length) {
  const counts = `${merged.length} of ${rows.length} files are merged`;
  const list = left.map((row) => `- ${row.path}: ${row.note}`).join("\n");
  throw new Error(`${counts}, and the whole suite ${suite.passed ? "passes" : "fails"}. Not merged:\n${list}`);
}
verify.require(suite);
return unchanged.length ? { merged, unchanged } : { merged };
