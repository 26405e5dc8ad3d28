"""What matters comes first: red checks, failures, waiting questions, and work that is not in the workspace's diff."""

import anyio
import pytest
from playwright.async_api import expect

from fanfold.testing import tool
from web.support import card, each_view, finish, go

pytestmark = pytest.mark.anyio

RED_TESTS = r"""
seq 60; echo 'E   assert 1 == 2'; seq 60
printf '\033[31m======= \033[1m1 failed\033[0m, 3 passed in 0.1s =======\033[0m\n⎯⎯⎯⎯⎯[1/1]⎯\n'; exit 1"""
GAVE_UP = """
await files.read("missing.txt").catch(() => "");
const outcome = await verify.loop("fixer", { task: "Fix it", check: verify.command("tests"), maxAttempts: 2 });
return outcome.attempts[0].reply;"""


@pytest.mark.export
async def test_a_loop_that_gave_up_is_the_first_thing_seen(project, server, page):
    project.program("tests", RED_TESTS)
    project.agents.on("", "All tests pass.")
    async for _ in each_view(project, server, page, await finish(project, GAVE_UP)):
        await expect(page.locator(".title .pill")).to_have_text(
            ["completed", "1 verification not passed", "1 call failed"]
        )
        await expect(page.locator(".title .pill.done")).to_have_count(0)
        assert (await page.locator(".card > header h2").all_inner_texts())[:2] == ["Verification", "Result"]
        await expect(card(page, "Result")).to_contain_text("not verified")
        summary = "gave up after 2 attempts: `tests` exited with 1: 1 failed, 3 passed in 0.1s"
        await expect(card(page, "Verification").locator("summary .note")).to_have_text(summary)
        await expect(page.locator(".attempt h3")).to_contain_text(["Attempt 2 failed"])
        await expect(page.locator(".attempt mark")).to_have_text("E   assert 1 == 2")
        await expect(page.locator(".attempt mark")).to_be_in_viewport()
        await page.get_by_role("link", name="1 call failed").click()
        await expect(page.locator("a.row")).to_contain_text(["missing.txt"])
        await go(page, "Calls")
        await page.get_by_label("Find a call").fill("notfound")
        await expect(page.locator("a.row")).to_contain_text(["missing.txt"])


async def test_the_list_marks_and_finds_runs_that_need_a_person(project, server, page):
    project.program("tests", RED_TESTS)
    project.agents.on("", "All tests pass.")
    await finish(project, GAVE_UP, name="red")
    await finish(project, "return 1;", name="fine")
    project.write({"a.txt": "old"})
    project.agents.on("Read", tool("read", path="a.txt"), "It is old.")
    first = await finish(project, 'await agent("r").ask("Read it");', name="doubted")
    project.write({"a.txt": "new"})
    kept = await anyio.to_thread.run_sync(lambda: project.amend(first, keep=["r"]))
    async with project.runtime(wait_for_answers=True) as runtime:
        await runtime.create('await askUser("Well?");', name="patient")
        await page.goto(server.url)
        for words, name in (("waiting", "patient"), ("not passed", "red"), ("unchecked", kept.run_id)):
            await page.get_by_label("Find a run").fill(words)
            await expect(page.locator("a.row")).to_contain_text([name])
            await expect(page.locator("a.row .standing")).to_contain_text([words])
        await expect(page).to_have_title("(1 waiting) Runs · fanfold")


@pytest.mark.export
async def test_changes_show_worktrees_and_reused_work_with_the_calls_that_did_it(project, server, page):
    project.commit({"old.txt": "old\n"})
    for name in ("kept", "draft", "fresh"):
        project.agents.on(name, tool("bash", command=f"echo {name} words > {name}.txt"), "Done.")
    script = 'await agent("a").ask("kept"); await agent("b", { worktree: await worktree("t/1 é") }).ask("draft");'
    first = await finish(project, script)
    second = await anyio.to_thread.run_sync(project.amend, first, script + 'await agent("c").ask("fresh");')
    async for _ in each_view(project, server, page, second, "changes"):
        for title, name, agent in (
            ("Workspace", "fresh", "c"),
            ("Reused work", "kept", "a"),
            ("Worktree t/1 é", "draft", "b"),
        ):
            await expect(card(page, title).locator(".added > span")).to_have_text([f"{name} words"])
            await card(page, title).locator(".authors a").click()
            await expect(page.get_by_role("dialog").locator("h2")).to_have_text(agent)
            await page.keyboard.press("Escape")
    async for _ in each_view(project, server, page, first):
        await expect(page.get_by_text("Amended by")).to_contain_text(second.run_id)
    await page.goto(f"{server.url}#/{first.run_id}")
    await page.get_by_role("link", name=second.run_id).click()
    await expect(page.locator(".meta")).to_contain_text(f"amends {first.run_id}")


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("echo 'not ok 1 - adds'; seq -f 'ok %g - fine' 2 2000; echo '# duration_ms 173.5'", "not ok 1 - adds"),
        ("echo 'ValueError: handled'; seq 900; echo 'FAIL: test_add'; echo 'Ran 2 tests'", "FAIL: test_add"),
        (r"seq 900; printf 'a.ts(1,2): \033[91merror\033[0m TS2322: no\r\n'; seq 900", "a.ts(1,2): error TS2322: no"),
    ],
)
async def test_a_failure_is_found_however_much_follows_it(project, server, page, body, line):
    project.program("tests", f"{body}; exit 1")
    done = await finish(project, 'await verify.run("v", verify.command("tests"));')
    assert done.verifications[0].summary == f"`tests` exited with 1: {line}"
    await page.goto(f"{server.url}#/{done.run_id}")
    await expect(page.locator(".attempt mark")).to_have_text(line)
    await expect(page.locator(".attempt mark")).to_be_in_viewport()


async def test_only_a_pass_of_the_same_check_mends_a_failure(project, server, page):
    script = """
    const has = (name: string) => verify.command("test", ["-e", name]);
    for (const name of ["a", "b"]) await verify.run("files", has(name));
    await files.write("a", "");
    await verify.run("files", has("a"), { worktree: await worktree("t") });
    await verify.run("again", has("a"));
    await verify.run("files", has("a"));"""
    done = await finish(project, script)
    assert [each.passed_later for each in done.verifications] == [True, False, False, False, False]
    await page.goto(f"{server.url}#/{done.run_id}")
    await expect(page.locator(".title .pill")).to_have_text(["completed", "1 verification not passed"])
    await expect(page.locator(".checks summary .pill")).to_have_text(
        ["not passed", "failed, passed later", *["passed"] * 3]
    )
