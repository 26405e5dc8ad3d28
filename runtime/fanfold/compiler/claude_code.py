"""Completes the program of a workflow in Claude Code's dialect, with the kinds of agent that it names."""

from __future__ import annotations

import json
import re
from dataclasses import replace

from fanfold.compiler import agent_types
from fanfold.compiler.checker_replies import Reply
from fanfold.compiler.surroundings import Surroundings
from fanfold.contract.diagnostics import Diagnostic
from fanfold.contract.program import COMPUTED, Header

UNDEFINED = 9027
_SEARCHES = 10
# Some gateways refuse a request that offers web search, so it is offered only where there is a sign that it is wanted.
_OF_THE_WEB = re.compile(r"(?i)\bweb[ _-]?(?:search|fetch|research)|\b(?:the web|internet|online)\b")


def completed(reply: Reply, source: str, around: Surroundings) -> Reply:
    if (program := reply.program) is None:
        return reply
    wanted = {mention.name for mention in reply.agent_types}
    defined = agent_types.find(around) if wanted else {}
    types = {name: kind for name, kind in defined.items() if name in wanted or COMPUTED in wanted}
    advice = "A general agent, with full tools, will stand in. To define it, add a file for it to .claude/agents."
    warnings = [
        Diagnostic(UNDEFINED, "warning", one.line, one.column, f"No agent type {one.name!r} is defined. {advice}")
        for one in reply.agent_types
        if one.name and one.name not in (*types, COMPUTED)
    ]
    own = [kind for kind in types.values() if kind not in agent_types.BUILT_IN.values()]
    searches = bool(_OF_THE_WEB.search(source + json.dumps(own)))
    models = (*program.models, *(kind.get("model", "") for kind in own))
    cast = json.dumps({"types": types, "searches": _SEARCHES * searches})
    program = replace(
        program,
        code=f"((__ff) => {program.code}(__ff.claudeCode({cast}))(__ff))",
        header=Header(reply.meta["description"], reply.meta["whenToUse"]),
        models=list(dict.fromkeys(re.sub(r"\[\w+\]$", "", name) for name in models if name not in ("", "inherit"))),
        needs=replace(program.needs, worktrees=program.needs.worktrees or any("isolation" in kind for kind in own)),
        searches=searches,
        dialect="claude-code",
    )
    return reply._replace(diagnostics=[*reply.diagnostics, *warnings], program=program)
