/* workflow
description: Reviews each changed file, and keeps only the findings that a second agent confirms from the code.
whenToUse: Before a commit or a merge. The agents cannot change anything.
args:
  base: { type: string, description: "The commit to compare with, such as main. Default: uncommitted work." }
  focus: { type: string, default: "bugs, lost data and security holes", description: What to look for. }
*/
interface Finding {
  /** The line in the file as it is now. @minimum 1 */
  line: number;
  severity: "high" | "medium" | "low";
  /** One sentence on what goes wrong, and for which input. */
  claim: string;
}
interface Ruling {
  /** True only if you traced the code and the claim holds. */
  holds: boolean;
  /** What you read or ran that settles it. */
  evidence: string;
}
type Card = Finding & { id: string; path: string; status: string; evidence?: string };

const changed = await git.changedFiles(args.base);
if (!changed.length) return "Nothing has changed. To review a branch, add --arg base=main.";

artifact.board("findings", {
  title: "Findings",
  key: "id",
  status: "status",
  columns: ["suspected", "confirmed", "dismissed"],
  cardTitle: "claim",
  detail: [{ field: "line" }, { field: "severity" }],
});

const cards: Card[] = [];
const gaps: string[] = [];

/** One failed call costs one file or one finding, and the review says which. */
async function orGap(what: string, work: () => Promise<unknown>): Promise<void> {
  try {
    await work();
  } catch (error) {
    if (!(error instanceof WorkflowError)) throw error;
    gaps.push(`${what} (${error.code})`);
  }
}

async function review(path: string): Promise<void> {
  phase("Review");
  const diff = await git.diff(args.base ?? "HEAD", path);
  const findings = await agent(`review ${path}`, { tools: "readonly" }).ask<Finding[]>(
    `Review the change to ${path} for ${args.focus}. Report only what this change causes; ` +
      `an empty list is a good answer.\n\n${diff || "The file is new, so read all of it."}`,
  );
  await Promise.all(
    findings.map((finding, index) => {
      const card: Card = { ...finding, id: `${path}#${index + 1}`, path, status: "suspected" };
      cards.push(card);
      report(card, "findings");
      return orGap(`${path}:${card.line}: ${card.claim}`, () => confirm(card));
    }),
  );
}

async function confirm(card: Card): Promise<void> {
  phase("Confirm");
  // It gets the claim without the reviewer's reasoning, so it has to find the evidence itself.
  const ruling = await agent(`confirm ${card.id}`, { tools: "readonly" }).ask<Ruling>(
    `Someone claims this of ${card.path}, line ${card.line}: ${card.claim}\n` +
      "Try to prove it wrong. Read the code, its callers and its tests.",
  );
  Object.assign(card, { status: ruling.holds ? "confirmed" : "dismissed", evidence: ruling.evidence });
  report(card, "findings");
}

await Promise.all(changed.map((path) => orGap(path, () => review(path))));

const rank = ["high", "medium", "low"];
const confirmed = cards
  .filter((card) => card.status === "confirmed")
  .sort((a, b) => rank.indexOf(a.severity) - rank.indexOf(b.severity) || a.id.localeCompare(b.id));
const text = [
  `# Review: ${confirmed.length} of ${cards.length} findings confirmed`,
  ...confirmed.map((card) => `## ${card.path}:${card.line} (${card.severity})\n\n${card.claim}\n\n${card.evidence}`),
  ...(gaps.length ? ["## Not checked", gaps.sort().map((gap) => `- ${gap}`).join("\n")] : []),
].join("\n\n");
await artifact.markdown("review", text, { title: "Review", primary: true });
return text;
