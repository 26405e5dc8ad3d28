"""What the live view draws of real runs, at any size."""

import time

from fanfold.frontends.cli.live.frame import Frame
from fanfold.host.archive import Archive
from fanfold.host.reader import Reader
from fanfold.views.tally import Tally

DASHBOARDS = """
artifact.table("table", { key: "id", columns: [{ field: "id" }, { field: "v", label: "Value", unit: "ms" }] });
artifact.metrics("metrics", { metrics: [{ field: "v", label: "Latest", unit: "ms" }] });
artifact.board("board", { key: "id", status: "s", columns: ["open", "shut"], detail: [{ field: "v" }] });
artifact.chart("line", { x: { field: "n" }, y: { field: "v" }, baseline: { field: "base" } });
artifact.chart("bars", { type: "bar", x: { field: "id" }, y: [{ field: "v" }] });
artifact.chart("dots", { type: "scatter", scale: "log", x: { field: "v" }, y: { field: "v" } });
artifact.chart("logs", { type: "bar", scale: "log", x: { field: "v" }, y: { field: "v" } });
const feed = (item: unknown) =>
  ["table", "metrics", "board", "line", "bars", "dots", "logs"].forEach((id) => report(item, id));
"""


def frame_of(project, summary):
    assert summary.status == "completed", summary.error
    tally = Tally()
    with Reader(Archive(project.dir, project.home).find(summary.run_id)) as reader:
        for entry in reader.news():
            reader.view.apply(entry)
            tally.note(reader.view, entry)
    return Frame(reader.view, tally, [])


def drawn(frame, width=79, height=100):
    return "\n".join(" ".join(line.plain.split()) for line in frame.draw(width, height, time.time()))


def test_each_kind_of_dashboard(project):
    items = """
feed({ id: "a", s: "open", n: 1, v: 10, base: 5 });
feed({ id: "b", s: "lost", n: 2, v: -4 });
feed({ id: "a", s: "shut", n: 3, v: 20 });
"""
    frame = frame_of(project, project.run(DASHBOARDS + items))
    text = drawn(frame)
    assert "id Value (ms)\na 20\nb -4\n" in text and "Latest 20 ms" in text
    assert "open 0 shut 1 (other) 1\n▪ a ▪ b\nv 20 v -4\n" in text
    assert "■ v 20 ┄ base 5 by n\n20 ┤" in text and "\n-4 ┤" in text and "▇ -4\n" in text
    assert "Latest" not in drawn(frame, height=9)
    frame.turn()
    assert "Latest" in drawn(frame, height=9)


def test_any_values_fit_any_size(project):
    items = r"""
const odd = [null, 0, -0, 1.7e308, -1.7e308, 5e-324, "", "NaN", "日本語".repeat(99), "a\nb", "\ud800", [1], {}, true];
for (const v of odd) { feed(v); feed({ id: v, s: v, n: v, v, base: v }); }
for (let n = 0; n < 300; n++) { phase("p"); feed({ id: n, s: "open", n, v: n % 7 }); }
"""
    frame = frame_of(project, project.run(DASHBOARDS + items))
    for width, height in [(1, 1), (9, 4), (20, 12), (40, 15), (79, 23), (300, 90)]:
        for _ in range(7):
            frame.turn()
            lines = frame.draw(width, height, time.time())
            assert 0 < len(lines) <= height
            assert all(line.cell_len <= width and line.plain.isprintable() for line in lines)


def test_counts_rounds_and_verifications(project):
    script = """
await Promise.all([1, 2, 3].map(async (n) => { phase("Fan"); await world.run("echo", [`${n}`]); }));
for (const n of [1, 2]) { phase("Loop"); await world.run("true", [`${n}`]); }
phase("End");
await files.read("missing").catch(() => 0);
await verify.run("check", verify.command("false"));
"""
    first = project.run(script)
    text = drawn(frame_of(project, first))
    assert "6 done · 1 failed" in text and " 3/3\n" in text and " 2/2 · round 2\n" in text and "0 of 1 passed" in text
    assert "1 done · 5 reused · 1 failed" in drawn(frame_of(project, project.amend(first)))


def test_values_are_whole_bars_are_told_apart_and_what_is_not_drawn_is_said(project):
    script = """
artifact.metrics("m", { metrics: [{ field: "n" }] });
report({ n: 0.1234567891 }, "m");
artifact.chart("pair", { type: "bar", x: { field: "x" }, y: [{ field: "before" }, { field: "after" }] });
const path = (name: string) => `packages/core/src/components/widgets/forms/fields/${name}/index.ts`;
for (const name of ["alpha", "beta", "gamma"]) report({ x: path(name), before: 104999.99 }, "pair");
report({ x: path("alpha"), after: 2026 }, "pair");
artifact.chart("log", { scale: "log", x: { field: "x" }, y: { field: "y" } });
for (const item of [{ x: 1, y: 5 }, { x: 2, y: 0 }, { y: 3 }]) report(item, "log");
await world.run("false", []);
await verify.run("v", verify.custom(async () => ({ passed: false, output: "" })));
"""
    text = drawn(frame := frame_of(project, project.run(script)))
    assert "latest" not in text and any("latest 2 of 3" in drawn(frame, height=rows) for rows in range(15, 40))
    assert "n 0.1234567891" in text and text.count("▇ 104999.99") == 3 and "2026" in text
    assert text.count("alpha/index.ts") == text.count("beta/index.ts") == 1
    assert "on a log scale: 0 at 2." in text and '1 item with no "x"' in text
    assert text.startswith("\n! ") and "1 verification not passed" in text and "1 nonzero exit" in text
