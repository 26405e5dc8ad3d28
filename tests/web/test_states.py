"""States and times are true, through stops, kills and a server that stalls."""

import os

import anyio
import pytest
from playwright.async_api import expect

from fanfold.host.archive import Archive
from fanfold.testing import tool
from project import eventually
from web.support import card, each_view, finish, go, move_back

pytestmark = pytest.mark.anyio


@pytest.mark.export
async def test_calls_are_paused_by_a_stop_and_keep_their_time_but_not_their_commands(project, server, page):
    project.agents.on("job", tool("bash", command="touch $$.begun; sleep 600"), lambda _: anyio.sleep_forever())
    async with project.runtime() as runtime:
        run = await runtime.create('await Promise.all(["a", "b"].map((name) => agent(name).ask("job")));')
        await anyio.to_thread.run_sync(eventually, lambda: len(list(project.dir.glob("*.begun"))) == 2)
        move_back(project, await run.summary(), 300)
        await run.stop()
        async for _ in each_view(project, server, page, stopped := await run.wait(), "calls"):
            await expect(page.locator("a.row .state")).to_have_text(["paused", "paused"])
        move_back(project, stopped, 7200)
        await runtime.resume(run.id, concurrency=1)
        await page.goto(f"{server.url}#/{run.id}/calls")
        await expect(page.locator("a.row .state")).to_have_text(["running", "waiting"])
        await expect(page.locator("a.row")).to_contain_text(["5 min", "5 min"])
        await expect(page.locator(".stats dd").first).to_contain_text("5 min")
        await expect(page.locator(".stats dd").first).to_contain_text("and 2 h stopped")
        await go(page, "Overview")
        await expect(card(page, "Now").locator("a.row code")).to_have_text(["thinking"])


@pytest.mark.export
async def test_a_killed_run_lasted_until_it_was_killed(project, server, page):
    project.program("slow", "sleep 600")
    child = project.spawn("run", project.script('await world.run("slow", []);'), "--yes")
    await anyio.to_thread.run_sync(eventually, lambda: project.runs_of("slow"))
    child.kill()
    stored = Archive(project.dir, project.home).find("last")
    await anyio.to_thread.run_sync(eventually, lambda: not stored.is_owned())
    os.utime(stored.path.with_suffix(".lock"), (stored.started + 12.2, stored.started + 12.2))
    async with project.runtime() as runtime:
        killed = await runtime.get("last").summary()
    async for _ in each_view(project, server, page, killed):
        await expect(page.locator(".stats dd").first).to_have_text("12 s")
    await page.goto(server.url)
    await expect(page.locator("a.row .right").first).to_have_text("12 s")


@pytest.mark.export
async def test_at_once_is_within_the_concurrency_and_a_failed_shell_step_is_marked(project, server, page):
    project.agents.on("job", tool("bash", command="sleep 0.05; exit 3"), "Done.")
    script = """await Promise.all([...Array(12).keys()].flatMap((n): Promise<unknown>[] =>
      [agent(`a${n}`).ask("job"), sleep(200 + n), files.exists(`${n}.txt`)]));"""
    async for _ in each_view(project, server, page, await finish(project, script, concurrency=3)):
        await expect(card(page, "Timeline")).to_contain_text("asks: 3 at once")
        await go(page, "Calls")
        await page.get_by_role("link", name="a0").first.click()
        await expect(page.locator(".tool .pill.nonzero")).to_have_text("exit 3")


async def test_a_followed_log_stays_at_its_end(project, server, page):
    async with project.runtime(wait_for_answers=True) as runtime:
        run = await runtime.create('for (let n = 1; n <= 450; n++) log(`line ${n}`); await askUser("Done?");')
        await page.goto(f"{server.url}#/{run.id}/log")
        await expect(page.get_by_text("line 450")).to_be_visible()
        await expect(card(page, "Question")).to_be_visible()
        await run.answer("q1", "Yes")
        await expect(page.get_by_role("status")).to_have_text("completed")
        await expect(page.get_by_text("line 450")).to_be_visible()


async def test_a_stalled_server_is_reported_in_sight_until_it_recovers(project, server, page):
    await page.clock.install()
    async with project.runtime(wait_for_answers=True) as runtime:
        run = await runtime.create('for (let n = 0; n < 150; n++) log(`line ${n}`); await askUser("Done?");')
        await page.goto(f"{server.url}#/{run.id}/log")
        await expect(card(page, "Question")).to_be_visible()
        await page.get_by_text("line 149").scroll_into_view_if_needed()
        stalled, recovered = anyio.Event(), anyio.Event()

        async def stall(route):
            stalled.set()
            await recovered.wait()
            await route.continue_()

        await page.route("**/page?*", stall)
        await stalled.wait()
        await page.clock.fast_forward(50_000)  # Three times that would be beyond the test's patience.
        await expect(page.get_by_role("alert")).to_contain_text("slow to answer")
        await expect(page.get_by_role("alert")).to_be_in_viewport()
        recovered.set()
        await expect(page.get_by_role("alert")).to_have_count(0)
        await run.answer("q1", "Yes")
        await expect(page.get_by_role("status")).to_have_text("completed")
    server.stop()
    await expect(page.get_by_role("alert")).to_contain_text("The server has gone")
    await expect(page.get_by_role("alert")).to_be_in_viewport()
