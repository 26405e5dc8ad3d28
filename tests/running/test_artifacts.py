"""Documents and dashboards."""

import anyio
import pytest

TABLE = '{ columns: [{ field: "id" }] }'


@pytest.fixture
def content(project):
    def read(summary, name, version=None):
        async def main():
            async with project.runtime() as runtime:
                return await runtime.get(summary.run_id).artifact(name, version)

        return anyio.run(main)

    return read


def words(text):
    return [line.split() for line in text.decode().splitlines() if line]


def test_documents_keep_every_version_as_it_was_published(project, content):
    project.write({"plot.png": b"\x89\x00\xff"})
    summary = project.run("""const refs = [
      await artifact.markdown("notes", "# één", { title: "Notes", primary: true }),
      await artifact.file("plot", "plot.png"),
      await artifact.markdown("notes", "# two"),
    ];
    await files.write("plot.png", "overwritten");
    return refs.map((ref) => `${ref.id}@${ref.version}`);""")
    assert summary.result == ["notes@1", "plot@1", "notes@2"]
    assert [(a.id, a.kind, a.title, a.primary, a.version) for a in summary.artifacts] == [
        ("notes", "markdown", "Notes", True, 2),
        ("plot", "file", "plot", False, 1),
    ]
    assert [content(summary, "notes", 1), content(summary, "notes")] == ["# één".encode(), b"# two"]
    assert content(summary, "plot") == b"\x89\x00\xff"


def test_dashboards(project, content):
    summary = project.run("""report({ id: "a", size: { kb: 1 } }, "table");
    artifact.table("table", { key: "id", columns: [{ field: "id" }, { field: "size.kb", label: "Size", unit: "kB" }] });
    artifact.board("board", { title: "Work", key: "id", status: "state", columns: ["todo", "done"] });
    artifact.metrics("metrics", { metrics: [{ field: "passed" }, { field: "failed" }] });
    artifact.chart("chart", { x: { field: "x" }, y: [{ field: "ys.0" }, { field: "ys.1" }] });
    for (const item of [{ id: "b\\x1b[2J" }, { id: "a", size: { kb: 2 } }, 7]) report(item, "table");
    for (const [id, state] of [["p", "todo"], ["q", "lost"], ["r", "todo"], ["p", "done"]])
      report({ id, state }, "board");
    for (const item of [{ passed: 1, failed: 5 }, { failed: 0 }]) report(item, "metrics");
    for (const x of [1, 1]) report({ x, ys: [2, 3] }, "chart");""")
    assert summary.artifacts[0].items == [{"id": "a", "size": {"kb": 2}}, {"id": "b\x1b[2J"}, 7]
    assert len(summary.reports) == 12
    assert words(content(summary, "table"))[1:] == [["id", "Size", "(kB)"], ["a", "2"], ["b\\x1b[2J"]]
    assert words(content(summary, "board")) == [["Work"], ["state", "id"], ["todo", "r"], ["done", "p"], ["lost", "q"]]
    assert words(content(summary, "metrics"))[1:] == [["passed", "1"], ["failed", "0"]]
    assert words(content(summary, "chart"))[2:] == [["1", "2", "3"]] * 2


def test_declaring_a_dashboard_again_keeps_its_items(project):
    summary = project.run(f'for (const id of [1, 2]) {{ artifact.table("t", {TABLE}); report({{ id }}, "t"); }}')
    assert [artifact.items for artifact in summary.artifacts] == [[{"id": 1}, {"id": 2}]]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ('await artifact.markdown(["a", "b"].join("/"), "")', "a/b"),
        ('await artifact.markdown("x".repeat(65), "")', "1 to 64"),
        (f'artifact.table(String("doc"), {TABLE})', "already a markdown"),
        ('await artifact.file(String("doc"), "a")', "already a markdown"),
        ('await artifact.markdown("other", "", { primary: true })', "already primary"),
        ('artifact.metrics("m", { metrics: [], primary: true })', "already primary"),
        ('artifact.table("t", { columns: ["id"] as any })', "`columns`"),
        ('artifact.chart("c", null as any)', "spec"),
        ('report(1, String("nowhere"))', "nowhere"),
        ('report(1, String("doc"))', "not a dashboard"),
    ],
)
def test_breaking_a_rule_ends_the_run_and_keeps_what_was_published(project, line, named):
    summary = project.run(f'await artifact.markdown("doc", "kept", {{ primary: true }});\ntry {{ {line}; }} catch {{}}')
    assert (summary.error.code, summary.error.line) == ("ArtifactInvalid", 2) and named in summary.error.message
    assert [artifact.id for artifact in summary.artifacts] == ["doc"]


@pytest.mark.parametrize("ending", ["return;", 'throw Error("up");', "for (;;) {}"])
def test_a_document_that_was_not_awaited_survives_the_ending(project, content, ending):
    summary = project.run(
        f'void artifact.markdown("doc", "kept"); {ending}', settings={"limits": {"sandbox_cpu_seconds": 0.3}}
    )
    assert content(summary, "doc") == b"kept"
