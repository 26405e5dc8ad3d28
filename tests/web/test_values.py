"""A value is shown as it is: numbers, text, charts, pictures and diffs."""

import json

import pytest
from playwright.async_api import expect

from web.support import card, each_view, finish, fits

pytestmark = [pytest.mark.anyio, pytest.mark.export]

TYPED = "Delete src/pkg/__init__.py and rm build/*.o dist/*.map? `x` <b>\n# 1. [a](b) \\*"
NOTE_TEXT = """
const draw = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
  (this.canvas.texts ??= new Set()).add(String(text));
  return draw.call(this, text, ...rest);
};"""
INKED = """(canvas, index) => {
  const hex = getComputedStyle(canvas).getPropertyValue(`--series-${index}`).trim();
  const ink = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const legend = 4 * 32 * canvas.width;
  return data.filter((_, at) => at > legend && at % 4 === 0 && ink.every((part, n) => data[at + n] === part)).length;
}"""


async def drawn(page, title):
    canvas = card(page, title).locator("canvas")
    await page.wait_for_function("(canvas) => canvas.texts", arg=await canvas.element_handle())
    return canvas, await canvas.evaluate("(canvas) => [...canvas.texts]")


def picture(width):
    return f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="4"/>'


async def test_numbers_keep_every_digit_and_long_metrics_do_not_overprint(project, server, page):
    script = """
    const row = { price: 104999.99, big: 12345678.9, year: 2026, id: 9007199254740991, sum: 0.1 + 0.2, tiny: -1e-7 };
    const fields = Object.keys(row).map((field) => ({ field }));
    artifact.table("t", { title: "Rows", columns: fields });
    artifact.metrics("m", { title: "Totals", metrics: fields });
    for (const to of ["t", "m"]) report(row, to);
    return row;"""
    exact = ["104999.99", "12345678.9", "2026", "9007199254740991", "0.30000000000000004", "-1e-7"]
    async for _ in each_view(project, server, page, await finish(project, script)):
        for title in ("Result", "Rows", "Totals"):
            await expect(card(page, title).locator(".number")).to_have_text(exact)
        for width in (1400, 420):
            await page.set_viewport_size({"width": width, "height": 900})
            overflowing = "(all) => all.filter((dd) => dd.scrollWidth > dd.parentElement.clientWidth).length"
            assert await card(page, "Totals").locator("dd").evaluate_all(overflowing) == 0 and await fits(page)


async def test_columns_sort_by_the_numbers_in_their_text(project, server, page):
    ordered = {
        "decimal": ["-2", "-0.5", "0.125", "0.25", "0.5", "1e3", "n/a"],
        "unit": ["0.125 s", "0.25 s", ".5 s", "9 s", "10 s", "1,200 s", None],
        "version": ["v1.2.3", "v1.2.10", "v1.9.0", "v1.10.0", "v2.0.0", "v2.0.1", "v10.0.0"],
        "python": ["2.7", "3.1", "3.2", "3.9", "3.10", "3.11", "10.0"],
        "signed": ["-5%", "-0.5%", "0%", "+0.25%", "+0.5%", "+5%", "100%"],
        "mixed": [-1, "0.25", 0.5, "2", 10, "2026-01-09", "2026-01-10"],
    }
    rows = [{name: values[at] for name, values in ordered.items()} for at in (4, 6, 0, 3, 5, 2, 1)]
    async for _ in each_view(project, server, page, await finish(project, f"return {json.dumps(rows)};")):
        for column, (name, values) in enumerate(ordered.items(), 1):
            await card(page, "Result").get_by_role("button", name=name).click()
            shown = ["–" if value is None else str(value) for value in values]
            await expect(card(page, "Result").locator(f"td:nth-child({column})")).to_have_text(shown)


async def test_a_result_a_reply_a_question_and_an_issue_stay_as_typed(project, server, page):
    project.agents.on("", TYPED)
    script = """
    const text = await agent("a").ask("Say it");
    await verify.run("v", verify.custom(async () => ({ passed: false, output: text })));
    if (args.ask) await askUser(text);
    return text;"""
    async for _ in each_view(project, server, page, await finish(project, script)):
        assert await card(page, "Result").locator("pre").inner_text() == TYPED
        await expect(page.locator(".attempt .text")).to_have_text(TYPED.partition("\n")[0])
        await card(page, "Result").get_by_role("button", name="Markdown").click()
        await expect(card(page, "Result").locator("strong")).to_have_text("init")
        await page.get_by_title("ask a:").click()
        assert await page.get_by_role("dialog").locator(".part > .text").inner_text() == TYPED
    async for _ in each_view(project, server, page, await finish(project, script, args={"ask": True})):
        assert await card(page, "Question").locator(".text").inner_text() == TYPED


CHARTS = """
const [x, y] = [{ field: "x" }, { field: "y" }];
artifact.chart("pair", { title: "Pair", type: "bar", x, y: [{ field: "before" }, { field: "after" }] });
for (const series of ["before", "after"]) ["a", "b"].forEach((x) => report({ x, [series]: series.length }, "pair"));
artifact.chart("log", { title: "Log", scale: "log", x, y });
[5000, 800, 40, 3, 0].forEach((y, at) => report({ x: 2021 + at, y }, "log"));
artifact.chart("lone", { title: "Lone", x, y: [y, { field: "once" }] });
for (let at = 0; at < 90; at++) report({ x: at, y: at, once: at === 40 ? 10 : null }, "lone");
artifact.chart("python", { title: "Python", x, y });
for (const x of ["3.9", "3.10"]) report({ x, y: 1 }, "python");
artifact.chart("blank", { title: "Blank", x: { field: "step" }, y });
report({ round: 1, y: 1 }, "blank");
artifact.chart("paths", { title: "Paths", type: "bar", x, y: [y, { field: "z" }] });
const path = (name: string) => `packages/core/src/components/widgets/forms/${name}/index.ts`;
for (const item of [{ x: path("alpha"), y: 1 }, { x: path("beta"), y: "n/a" }]) report(item, "paths");
"""


async def test_charts_draw_all_that_they_can_and_say_what_they_cannot(project, server, page):
    await page.add_init_script(NOTE_TEXT)
    async for _ in each_view(project, server, page, await finish(project, CHARTS)):
        for title, least in (("Pair", 1000), ("Lone", 10)):
            canvas, _ = await drawn(page, title)
            assert min([await canvas.evaluate(INKED, series) for series in (0, 1)]) > least
        canvas, texts = await drawn(page, "Log")
        assert {"1", "10", "10000", "2021"} <= set(texts) and "2,021" not in texts
        await expect(canvas).to_have_attribute("aria-label", "Log: y, 4 points, by x")
        await expect(card(page, "Log")).to_contain_text("not above 0, on a log scale: 0 at 2025.")
        await expect(card(page, "Blank")).to_contain_text(
            '1 item with no "step", the x field. The items have: round, y.'
        )
        await expect(card(page, "Blank").locator("canvas")).to_have_count(0)
        assert [text for text in (await drawn(page, "Python"))[1] if text.startswith("3")] == ["3.9", "3.10"]
        _, texts = await drawn(page, "Paths")
        assert all(any(name in text for text in texts) for name in ("alpha/", "beta/"))
        await expect(card(page, "Paths").locator(".banner")).to_contain_text(
            ["not a number: n/a", '"z", which no item']
        )


@pytest.mark.parametrize("picture_first", [True, False])
async def test_each_version_of_a_document_has_its_own_picture(project, server, page, picture_first):
    project.write({"docs/report.md": "![near](img/a%20b.svg) ![up](../docs/./img/a%20b.svg#x) ![lost](lost.png)"})
    steps = ['await artifact.file("p", "./docs/img/a b.svg");', 'await artifact.file("r", "docs/report.md");']
    script = "".join(
        f'await files.write("docs/img/a b.svg", {json.dumps(picture(width))});'
        + "".join(steps[:: 1 if picture_first else -1])
        for width in (11, 22, 33)
    )
    async for _ in each_view(project, server, page, await finish(project, script)):
        await page.get_by_role("button", name="Use the").click()
        report = card(page, "r")
        for version in (1, 2, 3):
            await report.get_by_label("Version").select_option(str(version))
            for alt in ("near", "up"):
                await expect(report.get_by_alt_text(alt)).to_have_js_property("naturalWidth", 11 * version)
        await expect(report.get_by_alt_text("near")).to_have_css("background-color", "rgb(255, 255, 255)")
        await expect(report).to_contain_text("has not published lost.png with artifact.file")


async def test_no_two_lines_of_a_diff_look_the_same(project, server, page):
    pairs = {
        "accent": ("é".encode(), "e\u0301".encode(), "é", r"e\u0301"),
        "bom": (b"a", b"\xef\xbb\xbfa", "a", r"\ufeffa"),
        "colour": (b"red", b"\x1b[31mred", "red", r"\x1b[31mred"),
        "ends": (b"one\r", b"one", r"one\r", "one"),
        "latin": (b"caf\xe9", b"caf\xe8", r"caf\xe9", r"caf\xe8"),
        "space": (b"a b", "a\u00a0b".encode(), "a b", r"a\xa0b"),
        "trailing": (b"a", b"a  ", "a", "a  "),
    }
    project.commit({name: pair[0] + b"\n" for name, pair in pairs.items()})
    for name, pair in pairs.items():
        (project.base / name).write_bytes(pair[1] + b"\n")
    words = json.dumps([*(str(project.base / name) for name in pairs), "."])
    async for _ in each_view(
        project, server, page, await finish(project, f'await world.run("cp", {words});'), "changes"
    ):
        await expect(page.locator("summary code")).to_have_text(list(pairs))
        shown = await page.locator(".diff :is(.removed, .added) > span").all_text_contents()
        assert shown == [line for pair in pairs.values() for line in pair[2:]]
        await expect(page.locator(".added .space")).to_have_count(1)
