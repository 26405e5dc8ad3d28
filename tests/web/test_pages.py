"""The live pages and the export, in a browser."""

import base64
import json
import socket

import anyio
import pytest
from playwright.async_api import expect

from fanfold.testing import submit, tool
from web.support import addresses, card, finish, fits, go, move_back

pytestmark = pytest.mark.anyio

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
EVERYTHING = """
artifact.board("b", { title: "Cards", key: "id", status: "at", columns: ["new", "done"], detail: [{ field: "n" }] });
artifact.table("t", { title: "Rows", key: "id", columns: [{ field: "id" }, { field: "n", label: "Size" }] });
artifact.metrics("m", { title: "Totals", metrics: [{ field: "n", unit: "ms" }] });
artifact.chart("c", { title: "Trend", x: { field: "id" }, y: { field: "n" }, baseline: { field: "base" } });
for (const [id, at, n] of [["x", "new", 30], ["y", "odd", 4], ["x", "done", 12]] as const) {
  for (const to of ["b", "t", "m", "c"]) report({ id, at, n, base: 9 }, to);
}
phase("Work");
await Promise.all(["left", "right"].map((name) => agent(name).ask<{ n: number }>(`Edit ${name}`)));
phase("Check");
let tries = 0;
const check = verify.custom(async () => ({ passed: ++tries > 1, output: `look ${tries}` }));
await verify.loop("fixer", { task: "Fix it", check });
await world.run("sh", ["-c", "echo printed; exit 3"]);
await artifact.file("pixel", "pixel.png");
await artifact.markdown("notes", "# First draft", { title: "Notes", primary: true });
await artifact.markdown("notes", "# Second draft\\n![a dot](pixel.png)");
return { verdict: "all well" };
"""


@pytest.mark.export
async def test_a_finished_run_shows_everything_live_and_exported(project, server, page):
    project.commit({"left.txt": "old\n", "pixel.png": PIXEL})
    both, arrived = anyio.Event(), []

    async def write(text):
        arrived.append(text)
        if len(arrived) == 2:
            both.set()
        await both.wait()
        return tool("write", path=f"{text.split()[1]}.txt", content="new\n")

    project.agents.on("", "Fixed.")
    project.agents.on("Edit", write, submit({"n": "seven"}), submit({"n": 7}))
    for address in await addresses(project, server, await finish(project, EVERYTHING)):
        await page.goto(address)
        await expect(card(page, "Result")).to_contain_text("all well")
        assert (await page.locator(".card > header h2").all_inner_texts())[:3] == ["Result", "Notes", "Timeline"]
        await expect(card(page, "Notes").get_by_alt_text("a dot")).to_have_js_property("naturalWidth", 1)
        await page.get_by_label("Version").select_option("1")
        await expect(card(page, "Notes").locator("h1")).to_have_text("First draft")
        left, right = [await page.get_by_title(f"ask {name}:").bounding_box() for name in ("left", "right")]
        assert left["y"] != right["y"]
        await expect(card(page, "Timeline")).to_contain_text("2 at once")
        await expect(card(page, "Cards").locator(".column h3")).to_have_text(["new0", "done1", "odd1"])
        await expect(card(page, "Totals").locator("dd")).to_have_text("12 ms")
        await card(page, "Rows").get_by_role("button", name="Size").click()
        await expect(card(page, "Rows").locator("td")).to_have_text(["y", "4", "x", "12"])
        inked = "(c) => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(Boolean)"
        assert await card(page, "Trend").locator("canvas").evaluate(inked)
        await card(page, "Verification").locator("summary").click()
        await expect(page.locator(".attempt")).to_contain_text(["Attempt 1 failed", "look 2"])

        await page.get_by_title("ask left:").click()
        panel = page.get_by_role("dialog")
        for words in ("Edit left", "left.txt", "rejected draft", "seven", "300 in", "Cost$"):
            await expect(panel).to_contain_text(words)
        await page.keyboard.press("Escape")
        await go(page, "Calls")
        await page.get_by_role("link", name="exit 3").click()
        await expect(panel.locator("pre")).to_have_text("printed")
        await page.keyboard.press("Escape")
        await go(page, "Changes")
        await expect(page.locator("summary code")).to_have_text(["left.txt", "right.txt"])
        await expect(page.locator(".diff .removed span")).to_have_text("old")
        await expect(page.locator("[role=alert]")).to_have_count(0)

    await page.set_viewport_size({"width": 360, "height": 700})
    for number, name in enumerate(("Overview", "Calls", "Changes", "Script", "Log"), 1):
        await page.keyboard.press(str(number))
        await expect(page.locator("[aria-current]")).to_contain_text(name)
        assert await fits(page), name


async def test_a_live_run_is_followed_answered_and_stopped(project, server, page):
    script = """
    artifact.table("t", { title: "Rows", key: "id", columns: [{ field: "state" }] });
    report({ id: 1, state: "asking" }, "t");
    const sure = await askUser<boolean>("Go on?");
    const count = await askUser<number>("How many?");
    report({ id: 1, state: `${sure} ${count}` }, "t");
    await agent("slow").ask("Take your time");
    """
    project.agents.on("time", lambda _: anyio.sleep_forever())
    await page.goto(server.url)
    await expect(page.get_by_text("There are no runs here yet")).to_be_visible()
    async with project.runtime(wait_for_answers=True) as runtime:
        run = await runtime.create(script, name="patient")
        await page.get_by_role("link", name="patient").click()
        await expect(card(page, "Rows").locator("td")).to_have_text("asking")
        await page.get_by_role("button", name="Yes").click()
        answer = page.get_by_role("textbox", name="Answer")
        await answer.fill("many")
        await answer.press("Control+Enter")
        await expect(page.get_by_role("alert")).to_contain_text("does not fit")
        await answer.fill("3")
        await answer.press("Control+Enter")
        await expect(card(page, "Rows").locator("td")).to_have_text("true 3")
        await expect(card(page, "Now")).to_contain_text("slow")
        await page.get_by_role("button", name="Stop run").press("Enter")
        await expect(page.get_by_role("button", name="Stop it now")).to_be_focused()
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("status")).to_have_text("stopped: user")
        assert (await run.wait()).stop_reason == "user"
    server.stop()
    await expect(page.get_by_role("alert")).to_contain_text("The server has gone")


async def test_an_amended_run_shows_its_reuse_and_its_failing_line(project, server, page):
    project.agents.on("", "Done.")
    script = 'await agent("same").ask("One");\r\nawait agent("edited").ask("Two");\r\n'
    first = await finish(project, script)
    edited = script.replace("Two", "Three") + 'throw new Error("No good");\r\n'
    second = await anyio.to_thread.run_sync(project.amend, first, edited)
    await page.goto(f"{server.url}#/{second.run_id}/reuse")
    await expect(page.locator(".stats")).to_contain_text("Reused1")
    await expect(card(page, "Not reused").get_by_role("link")).to_have_text(f"askedited{second.calls[1].reason}")
    await card(page, "Reused").get_by_role("link", name="same").click()
    await expect(page.get_by_role("dialog")).to_contain_text(f"Reused from{first.run_id}")
    await expect(page.get_by_role("dialog")).to_contain_text("Done.")
    await page.keyboard.press("Escape")
    await go(page, "Overview")
    await expect(page.locator(".kept")).to_have_text("1 reused")
    await card(page, "Error").get_by_role("link", name="line 3").click()
    await expect(page.locator(".failing")).to_have_text('3throw new Error("No good");')

    await expect(page.locator("html")).to_have_css("color-scheme", "light")
    await page.emulate_media(color_scheme="dark")
    await expect(page.locator("html")).to_have_css("color-scheme", "dark")
    await page.get_by_role("button", name="Use the light theme").click()
    await expect(page.locator("html")).to_have_css("color-scheme", "light")


async def test_the_timeline_leaves_out_the_night_before_a_resume(project, server, page):
    project.agents.on("", "Done.")
    first = await finish(project, 'await agent("a").ask("One"); await agent("b").ask("Two");', max_asks=1)
    move_back(project, first, 9 * 3600)
    await page.goto(f"{server.url}#/{first.run_id}")
    await expect(page.get_by_role("status")).to_have_text("stopped: budget")
    await anyio.to_thread.run_sync(lambda: project.resume(first, max_asks=5))
    await expect(page.get_by_role("status")).to_have_text("completed")
    await expect(card(page, "Timeline")).to_contain_text("leaves out 9 h")
    assert "h" not in await page.locator(".axis").inner_text()


async def test_ten_thousand_calls_are_paged_and_found_by_keyboard(project, server, page):
    script = "await Promise.all(Array.from({ length: 10_000 }, (_, n) => files.exists(`file-${n}.txt`)));"
    await page.goto(f"{server.url}#/{(await finish(project, script)).run_id}")
    await expect(card(page, "Timeline")).to_contain_text("10,000 done")
    assert await page.locator("*").count() < 500
    await page.keyboard.press("2")
    await expect(page.locator("a.row")).to_have_count(100)
    await page.get_by_label("Last page").press("Enter")
    await expect(page.locator("a.row").last).to_contain_text("file-9999.txt")
    await page.keyboard.press("/")
    await page.keyboard.type("file-777")
    await expect(page.locator("a.row")).to_have_count(11)
    for key in ("Tab", "Tab", "Tab", "ArrowDown", "Enter"):
        await page.keyboard.press(key)
    await expect(page.get_by_role("dialog").locator("h2")).to_have_text("file-7770.txt")
    await page.keyboard.press("Escape")
    await expect(page.locator("a.row").nth(1)).to_be_focused()


HOSTILE = """/* workflow
description: TEXT
*/
const text = TEXT, field = { field: "v", label: text, unit: text }, about = { title: text, description: text };
artifact.board("__proto__", { ...about, key: "v", status: "v", columns: [text], cardTitle: "v", detail: [field] });
artifact.table("t", { ...about, columns: [field] });
artifact.metrics("m", { ...about, metrics: [field] });
artifact.chart("c", { ...about, type: "bar", x: field, y: field });
for (const to of ["__proto__", "t", "m", "c"]) report({ v: text }, to);
phase(text);
log(text);
await agent(text, text).ask(text);
await world.run("printf", ["%s", text]);
await files.write("<img src=x onerror=alert(1)> é.txt", text);
await verify.run(text, verify.custom(async () => ({ passed: false, output: text })));
await artifact.markdown("notes", await files.read("notes.md"), { title: "Notes", primary: true });
await artifact.file("page", "page.html", { title: "Page" });
await artifact.file("drawing", "drawing.svg", { title: "Drawing" });
await artifact.file("odd", "page.html", { title: "Odd", contentType: `image/png,${text}` });
void askUser(text);
await sleep(0);
if (args.end === "throw") throw new Error(text);
if (args.end === "ask") await askUser<TEXT | "no">(text);
return { [text]: [{ [text]: text }] };
"""


@pytest.mark.export
async def test_hostile_text_stays_text_and_nothing_is_fetched(project, server, page):
    with socket.create_server(("127.0.0.1", 0)) as trap:
        away = f"http://127.0.0.1:{trap.getsockname()[1]}"
        act = f"top.hacked=1;fetch('{away}')"
        readable = f"</script></title><!--<script>{act}</script><img class=planted src={away} onerror=alert(1)>"
        text = f"{readable}\u202e\x1b[2J{'w' * 150}"
        links = "[a](javascript:alert(1)) [b](JaVa&#83;cript:alert(1)) [c](data:text/html,x) [d](//x/) [e](stop)"
        project.commit(
            {
                "notes.md": f"{text}\n\n{links} [f](data:image/png;base64,AA) ![far]({away}/i.png) [fine]({away}/ok)",
                "page.html": f"<link rel=preconnect href={away}><link rel=stylesheet href={away}><h1>Inside</h1>"
                f"<meta http-equiv=refresh content='0;{away}'><style>h1{{color:red;background:url({away})}}</style>"
                f"<iframe src={away}></iframe><script>document.body.remove();{act}</script><img src={away}>",
                "drawing.svg": f'<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7" onload="{act}">'
                f'<image href="{away}"/></svg>',
            }
        )
        project.agents.on("", tool("grep", pattern=text), text)
        script = HOSTILE.replace("TEXT", json.dumps(text))

        async def harmless():
            await expect(page.locator("dialog, .cards, .card").last).to_contain_text("<img")
            assert await page.locator(".planted, [onerror], main script, [role=alert]").count() == 0
            assert await page.evaluate("!window.hacked && !/[\\u202e\\x1b]/.test(document.body.innerText)")
            assert await fits(page)

        for address in await addresses(project, server, await finish(project, script, name=readable)):
            await page.goto(address)
            await expect(card(page, "Notes")).to_contain_text(readable)
            targets = await card(page, "Notes").locator("a").evaluate_all("(all) => all.map((a) => a.href)")
            assert f"{away}/ok" in targets and all(target.startswith(away) for target in targets)
            await expect(card(page, "Notes").locator("img")).to_have_count(0)
            await expect(card(page, "Page").locator("iframe")).to_have_attribute("sandbox", "")
            await expect(page.frame_locator("iframe").locator("h1")).to_have_css("color", "rgb(255, 0, 0)")
            await expect(card(page, "Drawing").locator("img")).to_have_js_property("naturalWidth", 7)
            await expect(card(page, "Odd")).to_contain_text("<h1>Inside</h1>")
            await harmless()
            for name in ("Changes", "Script", "Log", "Calls"):
                await go(page, name)
                await harmless()
            for index in (0, 1):
                await page.locator("a.row").nth(index).click()
                await expect(page.locator("dialog pre").last).to_contain_text(readable)
                await harmless()
                await page.keyboard.press("Escape")
        for end, banner in (("throw", "Error"), ("ask", "Question")):
            await page.goto(f"{server.url}#/{(await finish(project, script, args={'end': end})).run_id}/log")
            await expect(card(page, banner).last).to_contain_text(readable)
            await harmless()
        await card(page, "Question").last.get_by_role("button", name=readable).click()
        await expect(card(page, "Question")).to_have_count(1)
        await page.goto(server.url)
        await expect(card(page, "Runs")).to_contain_text("</script>")
        await harmless()
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()


@pytest.mark.export
async def test_a_fan_out_has_one_forecast_which_is_the_latest(project, server, page):
    project.agents.on("job", "ok")
    script = 'await Promise.all([...Array(40).keys()].map((i) => agent(`a${i}`).ask("job")));'
    for address in await addresses(project, server, await finish(project, script, concurrency=1, max_asks=10)):
        await page.goto(address)
        await expect(page.get_by_text("Forecast:")).to_contain_text("30 of 40 asks to go")
    done = await finish(project, script + 'return "all in";')
    await page.goto((await addresses(project, server, done))[0])
    await expect(page.get_by_text("all in", exact=True)).to_be_visible()
    await expect(page.get_by_text("Forecast:")).to_have_count(0)
