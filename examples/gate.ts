/* workflow
description: Has an agent make a change, and opens a pull request only if the project's own check passes.
whenToUse: For unattended work. It needs gh, and commits all that is in the work tree, so start from a clean one.
args:
  task: { type: string, default: Make the failing tests pass., description: The change to make. Its first line is the title. }
  command: { type: string, default: npm test, description: The shell command that CI runs. }
  protect: { type: string, default: "tests/**", description: A glob of files that the agent may not change. }
  attempts: { type: number, default: 3, description: How many tries it gets. }
*/
async function must(step: Promise<WorldRunResult>): Promise<string> {
  const { exitCode, stdout, stderr } = await step;
  if (exitCode !== 0) throw new Error(`The change could not be shipped:\n${stdout}${stderr}`);
  return stdout.trim();
}

const branch = `fanfold/${run.chainId}`;

phase("Change");
// An amend goes on where the chain has shipped, so that what it checks is what it pushes. With the run's id among its
// arguments, this is never reused.
if (run.resumedFrom) {
  const find = 'git rev-parse --quiet --verify "refs/heads/$1" || git fetch origin "$1:$1"';
  await must(world.run("sh", ["-c", `if { ${find}; } >/dev/null 2>&1; then git switch "$1"; fi`, run.id, branch]));
}
const outcome = await verify.loop("author", {
  task: `${args.task}\n\nDo not commit or push. \`${args.command}\` will be run on your work.`,
  check: verify.command("sh", ["-c", args.command], { timeoutMs: 20 * 60_000 }),
  protect: [args.protect],
  maxAttempts: args.attempts,
});
// On red the run ends here, with the last failure and exit status 1.
verify.require(outcome);

// An amend with a new task comes here again. Each commit is pushed once, and the chain opens one pull request.
phase("Ship");
const title = args.task.split("\n")[0].slice(0, 72);
const body = `${outcome.best.reply}\n\n\`${args.command}\` ${outcome.summary}.`;
await must(world.run("sh", ["-c", 'test "$(git branch --show-current)" = "$1" || git switch --create "$1"', "sh", branch]));
await must(world.run("sh", ["-c", 'git add --all && { git diff --cached --quiet || git commit --message "$1"; }', "sh", title]));
const commit = await must(world.run("git", ["rev-parse", "HEAD"]));
await must(world.run("git", ["push", "--set-upstream", "origin", branch], { once: `push ${commit}` }));
return must(world.run("gh", ["pr", "create", "--title", title, "--body-file", "-"], { stdin: body, once: "pull request" }));
