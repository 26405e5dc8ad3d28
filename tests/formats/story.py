"""The script that the stored runs were made from, with its workspace, its programs and what its agents do."""

from fake_claude import say, submit, tool

FILES = {
    ".gitignore": "*.local\n",
    "src/a.txt": "file a\n",
    "src/b.txt": "file b\n",
    "tests/expected": "3\n",
    "value": "0\n",
}
# The first turn fills three quarters of this model's context, so its second ask begins with a compaction.
CONFIG = "[prices.tiny]\ninput = 1\noutput = 5\ncontext_tokens = 1400\n"

SCRIPT = """/* workflow
description: Makes every kind of call
args:
  tag: { type: string, default: none }
*/
phase("Look");
artifact.table("notes", { columns: [{ field: "path" }, { field: "words" }] });
const paths = await files.glob("src/*.txt");
const looked = [
  (await files.grep("file", "*.txt")).length, await files.read("src/a.txt"), await files.exists("nothing"),
  (await git.status()).clean, await git.changedFiles("HEAD"), await git.diff(), (await git.log(1))[0].subject,
  await files.read("nothing").catch((error) => error.code), await files.read(7 as any).catch((error) => error.code),
];
await Promise.all(paths.map(async (path) => {
  report({ path, ...(await agent(path, { tools: "readonly" }).ask<{ words: number }>(`Count ${path}`)) }, "notes");
}));
const forgetful = agent("forgetful", { tools: "none", model: "tiny" });
const recalled = [await forgetful.ask("Remember 7"), await forgetful.ask("Recall it")];
const go = await askUser<boolean>("Go on?");

phase("Work");
await sleep(1);
await files.write("plan.md", "# The plan\\n");
const logged = await agent("clerk").ask("Keep the ledger");
const tree = await worktree("fix");
const fixed = await verify.loop("fix", {
  task: "Make the value right", worktree: tree, protect: ["tests"], maxAttempts: 4, maxMs: 1e9,
  check: verify.all(
    verify.command("cmp", ["value", "tests/expected"]),
    verify.command("cat", ["value"], { passOn: "jq:. == 3" }),
    verify.critic({ rubric: "It is a number", files: ["value"] }),
  ),
});
const patch = await tree.diff();
const merged = await tree.merge();
await (await worktree("spare")).discard();
await world.run("touch", ["unmerged"], { worktree: await worktree("kept") });
const polished = await verify.loop("polish", {
  task: "Polish the poem", respawn: true, restoreBest: true, maxAttempts: 2,
  check: verify.custom(async () => ({ passed: false, output: "dull", score: Number(await files.read("poem")) })),
});

phase("Ship");
const shipped = await world.run("deploy", [], { once: "prod" });
await artifact.markdown("note", `# ${fixed.summary}`, { primary: true });
await artifact.file("plan", "plan.md");
log("all done");
return [args.tag, looked, recalled, go, logged, fixed.summary, patch.includes("+3"), merged, polished.best.attempt,
  shipped.exitCode];
"""
EDITED = SCRIPT.replace('log("all done");', 'await agent("signer").ask("Sign");')

RESULT = [
    "stored",
    [2, "file a\n", False, True, [], "", "A commit", "NotFound", "InvalidArgument"],
    ["noted", "7"],
    True,
    "kept",
    "passed after 3 attempts",
    True,
    {"merged": True, "changed": ["value"], "conflicts": []},
    1,
    0,
]
WRITTEN = {"plan.md": "# The plan\n", "ledger": "paid\n", "value": "3\n", "poem": "0.6"}


def prepare(project):
    """`pause NAME` and `deploy` hang while `hold` says so, which is where a run is stopped or killed."""
    project.program("pause", 'if [ -e "$0.$1" ]; then exec sleep 60; fi')
    project.program("deploy", "exec pause deploy")
    (folder := project.base / "home/.config/fanfold").mkdir(parents=True)
    (folder / "config.toml").write_text(CONFIG)
    on = project.claude.on
    on("Count", lambda text: tool("read", path=text.split()[1]), submit({"words": "two"}), submit({"words": 2}))
    on("Remember", say("noted"))
    on("Recall", say("7"))
    on("about to be replaced", say("I was told 7."))
    on("Keep the ledger", tool("bash", command="echo paid >> ledger; pause ledger"), say("kept"))
    on("Make the value", tool("write", path="tests/expected", content="0\n"), say("it passes now"))
    on("have been put back", tool("edit", path="value", old="0", new="2"), tool("bash", command="pause fix"), say("2"))
    on("exited with 1", tool("bash", command="echo 3 > value"), say("3"))
    on("by this rubric", tool("grep", pattern="3"), submit({"passed": True, "score": 1, "issues": []}))
    on("Polish", tool("glob", pattern="*"), tool("write", path="poem", content="0.6"), say("polished"))
    on("An earlier attempt", tool("write", path="poem", content="0.2"), say("spoiled"))
    on("Sign", say("signed"))


def hold(project, name):
    (project.bin / f"pause.{name}").touch()
