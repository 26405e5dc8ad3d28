/* workflow
description: Hands a failing command's output to an agent until the command passes.
whenToUse: When tests, a build or a linter fail. The command's exit code decides, never the agent.
args:
  command: { type: string, required: true, description: "A shell command that exits 0 when all is well, such as npm test." }
  rounds: { type: number, default: 5, description: How many fixes to try. }
*/
async function check(): Promise<{ green: boolean; output: string }> {
  phase("Check");
  const { exitCode, stdout, stderr } = await world.run("sh", ["-c", args.command], {
    output: { tail: 8000 },
    timeoutMs: 20 * 60_000,
  });
  const output = `${stdout}\n${stderr}`.trim();
  // Otherwise a mistyped command would have an agent hunting for a fault that is not there.
  if (exitCode === 126 || exitCode === 127) throw new Error(`The shell could not run \`${args.command}\`: ${output}`);
  return { green: exitCode === 0, output };
}

artifact.table("rounds", {
  title: "Rounds",
  columns: [{ field: "round" }, { field: "green" }, { field: "change" }],
});

// One agent for every round, so that it remembers what it has already tried.
const fixer = agent("fixer", {
  system: "Fix the cause of a failure with the smallest change. Never skip, weaken or delete a test to make it pass.",
});

let result = await check();
let round = 0;
while (!result.green) {
  if (round >= args.rounds) {
    throw new Error(`\`${args.command}\` still fails after round ${round}:\n${result.output.slice(-1500)}`);
  }
  round += 1;
  phase("Fix");
  const change = await fixer.ask(
    `\`${args.command}\` fails. Fix it, then say in one sentence what you changed. Its output ends:\n\n${result.output}`,
  );
  result = await check();
  report({ round, green: result.green, change }, "rounds");
}
return round ? `Green after round ${round}.` : "It already passes, so nothing was changed.";
