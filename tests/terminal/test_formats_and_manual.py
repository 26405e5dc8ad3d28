"""Dashboards as CSV and JSON, and the manual's list of verbs and flags."""

import csv
import io
import json
import re
from pathlib import Path

from fanfold.frontends.cli import grammar

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@A1", "\t=1", "  =1", "\n=1", "\uff1d1", "-1e3+cmd|'x'!A0", "-"]
HARMLESS = ["-5", "-1.5e-3", "+7", "-12%", 'a,"b"\nc', "x;=1", "café", ""]


def test_csv_has_no_formulas_and_json_is_exact(project):
    values = [*FORMULAS, *HARMLESS, -3, -0.25, None, True, {"a": [1]}]
    script = """
artifact.table("rows", { columns: [{ field: "n" }, { field: "v", label: "=Value" }] });
(args.values as unknown[]).forEach((v, n) => report({ n, v }, "rows"));
await artifact.markdown("notes", "text");
"""
    project.run(script, args={"values": values})
    text = project.cli("artifact", "last", "--format", "csv", "rows").stdout
    cells = [row[1] for row in csv.reader(io.StringIO(text))]
    inert = [f"'{formula}" for formula in ("=Value", *FORMULAS)]
    assert cells == [*inert, *HARMLESS, "-3", "-0.25", "", "true", '{"a": [1]}'] and '"x;=1"' in text
    items = json.loads(project.cli("artifact", "--format", "json", "last", "rows").stdout)["items"]
    assert [item["v"] for item in items] == values
    assert "only a dashboard" in project.cli("artifact", "last", "notes", "--format", "csv", status=2).stderr
    assert "disagree" in project.cli("artifact", "last", "rows", "--format", "csv", "--json", status=2).stderr


def test_the_manual_has_every_verb_and_flag():
    source, manual = Path(grammar.__file__).read_text(), (Path(__file__).parents[2] / "docs/cli.md").read_text()
    names = re.findall(r'\bverb\(\s*"(\w+)"', source) + re.findall(r'"(--?[a-zA-Z][a-z-]*)"', source)
    assert len(names) > 50
    assert [name for name in names if name != "-h" and not re.search(f"[` ]{name}[` ]", manual)] == []
