"""The front matter of Claude Code's agent files."""

import pytest

from fake_claude import say
from fanfold.testing import tool

SCRIPT = "export const meta = { name: 'n', description: 'd' }\nawait agent('job', { agentType: 'a' })"


@pytest.mark.parametrize(
    ("front", "writes", "model"),
    [
        ("tools: []\nmodel: Haiku", False, "haiku"),
        ("tools:\n\n# Safe ones\n  - Read\nmodel: opusplan", False, "opus"),
        ("permissionMode: plan\nmodel: default", False, "sonnet"),
        ("tools: All tools", True, "sonnet"),
        ("tools: Read, MultiEdit", True, "sonnet"),
    ],
)
def test_tools_and_model(project, front, writes, model):
    project.write({".claude/agents/a.md": f"---\n{front}\n---\nWORK"})
    project.claude.on("job", say("ok"))
    project.run(SCRIPT, sdk=True)
    [sent] = project.claude.requests
    assert ("write" in [one["name"] for one in sent["tools"]], sent["model"].split("-")[1]) == (writes, model)


def test_isolation(project):
    project.write({".claude/agents/a.md": "---\nisolation: worktree\n---\nWORK"})
    project.commit()
    project.agents.on("job", tool("write", path="new", content="x"), "Done.")
    summary = project.run(SCRIPT)
    assert len(summary.worktrees) == 1 and not (project.dir / "new").exists(), summary.message
