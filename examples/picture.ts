/* workflow
description: Has an agent draw picture.svg, and a critic judge the rendered image by a rubric, until it passes.
whenToUse: For a chart, diagram or logo, where only looking at it can tell whether it is right.
args:
  rubric:
    type: string
    default: "1. A pie chart with three slices: 50%, 30% and 20%. 2. Each slice has a legible label. 3. Nothing overlaps."
    description: What the picture must show, as numbered points.
  render: { type: string, default: rsvg-convert picture.svg -o picture.png, description: A shell command that makes picture.png. }
  attempts: { type: number, default: 4, description: How many drawings to try. }
*/
const render = verify.command("sh", ["-c", args.render]);

phase("Draw");
const outcome = await verify.loop("artist", {
  task: `Draw picture.svg. It will be rendered, and judged by this rubric:\n${args.rubric}`,
  // The command goes first, so no critic is paid to look at a drawing that does not render.
  check: verify.all(render, verify.critic({ rubric: args.rubric, files: ["picture.png"] })),
  watch: ["picture.svg"],
  maxAttempts: args.attempts,
  restoreBest: true,
});

phase("Publish");
artifact.chart("scores", { title: "Scores", x: { field: "attempt" }, y: { field: "score" } });
for (const { attempt, verdict } of outcome.attempts) report({ attempt, score: verdict.score }, "scores");

// On giving up, picture.svg is the best drawing again, but picture.png still shows the last.
const rendered = outcome.passed || (await verify.run("render the best", render)).passed;
if (rendered && (await files.exists("picture.png"))) {
  await artifact.file("picture", "picture.png", { title: outcome.passed ? "Picture" : "Best so far", primary: true });
}
verify.require(outcome);
return outcome.summary;
