"""Answering and stopping from the page are safe."""

import anyio
import pytest
from playwright.async_api import expect

from fanfold.testing import tool
from web.support import card, each_view, finish

pytestmark = pytest.mark.anyio


async def test_a_double_click_answers_one_question(project, server, page):
    script = 'return Promise.all(["One?", "Two?", "Three?"].map((text) => askUser<boolean>(text)));'
    async with project.runtime(wait_for_answers=True) as runtime:
        run = await runtime.create(script)
        await page.goto(f"{server.url}#/{run.id}")
        yes = page.get_by_role("button", name="Yes").first
        await yes.click()
        await expect(card(page, "Question")).to_have_count(2)
        await expect(yes).to_be_enabled()
        await yes.dispatch_event("click", {"detail": 2})  # The second half of a double click, however late.
        # A click of its own, in the very frame in which the last question moves up.
        await page.evaluate("""() => new MutationObserver((_, observer) => {
          if (document.querySelectorAll(".question").length !== 1) return;
          observer.disconnect();
          document.querySelector(".choices button").click();
        }).observe(document.querySelector(".attention"), { childList: true })""")
        await page.get_by_role("button", name="No").first.click()
        await expect(card(page, "Question")).to_have_count(1)
        await page.get_by_role("button", name="No").click()
        assert (await run.wait()).result == [True, False, False]


async def test_an_agents_question_names_it_and_an_answer_that_came_second_is_said_to_be_unused(project, server, page):
    project.agents.on("job", tool("escalate", question="Which one?"), "Done.")
    async with project.runtime(wait_for_answers=True) as runtime:
        run = await runtime.create('await agent("cleaner").ask("job");')
        await page.goto(f"{server.url}#/{run.id}")
        await expect(card(page, "Question").locator("h2")).to_contain_text("cleaner asks")
        await expect(card(page, "Now")).to_contain_text("waiting for an answer")

        async def overtake(route):
            await run.answer("q1", "The first")
            await route.continue_()

        await page.route("**/answer", overtake)
        await page.get_by_role("textbox").fill("The second")
        await page.get_by_role("button", name="Answer").click()
        await expect(page.get_by_role("status")).to_have_text("completed")
        await expect(page.get_by_role("alert")).to_contain_text('already answered with "The first"')
        await expect(page.get_by_role("alert")).to_contain_text("Your answer: The second")


async def test_a_draft_outlasts_its_question(project, server, page):
    async with project.runtime(wait_for_answers=True) as runtime:
        run = await runtime.create('await askUser("Why?");')
        await page.goto(f"{server.url}#/{run.id}")
        await page.get_by_role("textbox").fill("Long thoughts")
        await run.answer("q1", "Because")
        await expect(page.get_by_role("alert")).to_contain_text("was not sentWhy?Your answer: Long thoughts")
        await page.get_by_role("button", name="Dismiss").click()
        await expect(page.get_by_role("alert")).to_have_count(0)


async def test_a_stopped_run_calls_invalid_json_that_and_stops_asking_once_answered(project, server, page):
    stopped = await finish(project, 'return askUser<{ n: number }>("How many?");')
    await page.goto(f"{server.url}#/{stopped.run_id}")
    await page.get_by_role("textbox").fill("{n: 1}")
    await page.get_by_role("button", name="Answer").click()
    await expect(page.get_by_role("alert")).to_contain_text("not valid JSON")
    await page.get_by_role("textbox").fill('{"n": 1}')
    await page.get_by_role("button", name="Answer").click()
    await expect(card(page, "Question")).to_have_count(0)
    async for _ in each_view(project, server, page, stopped):
        await expect(page.get_by_role("status")).to_have_text("stopped: answered")
        await expect(page.locator(".attention")).to_contain_text("Its questions have been answered")
        await expect(page.locator(".attention")).not_to_contain_text("Answer, then")


@pytest.mark.export
async def test_a_budget_stop_gives_a_command_that_gets_further(project, server, page):
    project.agents.on("", "Done.")
    stopped = await finish(project, 'await agent("a").ask("One"); await agent("b").ask("Two");', max_asks=1)
    async for _ in each_view(project, server, page, stopped):
        await expect(page.locator(".attention code")).to_have_text(f"fanfold resume {stopped.run_id} --max-asks 4")


async def test_stopping_does_not_stick_when_the_run_is_resumed_at_once(project, server, page):
    async with project.runtime(wait_for_answers=True) as runtime:
        run = await runtime.create("await sleep(1e6);")
        await page.goto(f"{server.url}#/{run.id}")
        await page.get_by_role("button", name="Stop run").click()
        resumed = anyio.Event()

        async def held_up(route):
            await resumed.wait()
            await route.continue_()

        await page.route("**/page?*", held_up)
        await page.get_by_role("button", name="Stop it now").click()
        await run.wait()
        await runtime.resume(run.id)
        resumed.set()
        await expect(page.get_by_role("button", name="Stop run")).to_be_enabled()
        await expect(page.get_by_role("status")).to_have_text("running")


async def test_an_amend_takes_over_the_questions(project, server, page):
    first = await finish(project, 'await askUser("Well?");')
    await page.goto(server.url)
    await expect(page.get_by_text("1 question waiting")).to_have_count(1)
    second = await anyio.to_thread.run_sync(project.amend, first)
    await expect(page.locator("a.row")).to_have_count(2)
    await expect(page.get_by_text("1 question waiting")).to_have_count(1)
    await page.goto(f"{server.url}#/{first.run_id}")
    await expect(page.locator(".attention")).to_have_text(
        f"Amended by {second.run_id}, where its work and any questions go on."
    )
