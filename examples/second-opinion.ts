/* workflow
description: Has three agents rate the risk of each changed file, and lists those on which they disagree.
args:
  base: { type: string, description: "The commit to compare with. By default, uncommitted changes are rated." }
*/
import { poll } from "./helpers/asking.ts";

/** "high" if a mistake in this change could lose data or break a release. */
type Risk = "low" | "medium" | "high";

export default async function () {
  const rated = await Promise.all(
    (await git.changedFiles(args.base)).map(async (path) => {
      const question = `How risky is the change to ${path}? \`git diff ${args.base ?? "HEAD"}\` shows it, unless it is new.`;
      return { path, found: await poll(`rate-${path}`, question, schemaOf<Risk>()) };
    }),
  );
  return {
    risks: Object.fromEntries(rated.map(({ path, found }) => [path, found?.answer ?? "not rated"])),
    disputed: rated.filter(({ found }) => found && found.votes < found.of).map(({ path }) => path),
  };
}
