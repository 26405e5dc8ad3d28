"""The text of a client's approval dialog.

Its first line says everything, the gravest first and in few words: Claude Code shows four rows of a message, which on
a narrow terminal hold about 220 characters. It wraps a lone line, but cuts each of several at the terminal's width, so
it gets no more. Other clients also get the rows and the script.
"""

from __future__ import annotations

from fanfold.contract.approval import ApprovalRequest, pinned
from fanfold.contract.usage import money
from fanfold.contract.values import plural, printable, shorten

_SCRIPT_SHOWN = 4000
_CODE_SHOWN = 300
_COMMANDS_FIRST = 48
_REACH = {
    ("readonly", True): "Agents read files and run a read-only shell",
    ("readonly", False): "Agents read files",
    ("full", True): "Agents edit files and run shell commands",
    ("full", False): "Agents edit files and run ANY shell command",
}


def message(request: ApprovalRequest, client: str) -> str:
    if client.startswith("claude-code"):
        code = "" if request.agents else f". It is: {shorten(' '.join(request.script.split()), _CODE_SHOWN)}"
        return _in_one_line(request) + printable(code, one_line=True)
    rest = len(request.script) - _SCRIPT_SHOWN
    more = f"\n…and {rest:,} more characters." * (rest > 0)
    return f"{_in_one_line(request)}\n\n{request}\n\n{printable(request.script[:_SCRIPT_SHOWN])}{more}"


def _in_one_line(request: ApprovalRequest) -> str:
    spends, commands = bool(request.agents), ", ".join(request.commands)
    many = len(commands) > _COMMANDS_FIRST
    raised = " (over the settings)" * request.over_budget
    tokens = f", {request.max_tokens:,} tokens" if request.max_tokens is not None else ""
    parts = [
        _REACH.get((request.tools, request.confined)),
        request.external and f"Starts {shorten(', '.join(request.external), 40)}, with the repository's hooks",
        spends and f"Budget {money(request.max_cost_usd)}{raised}",
        request.unpriced and f"No dollar budget applies to {shorten(pinned(request.unpriced), 40)}",
        commands and f"Runs, unconfined: {plural(len(request.commands), 'command') if many else commands}",
        request.functions and f"Calls: {', '.join(request.functions)}",
        request.uses and f"Agents use: {', '.join(request.uses)}",
        request.writes and "Writes and removes files",
        request.worktrees and "Merges worktrees",
        request.web_search and "Searches the web",
        many and f"The commands: {commands}",
        spends and f"At most {plural(request.max_asks, 'ask')}{tokens}",
        spends and f"On {pinned(list(dict.fromkeys([request.model, *request.models])))}",
        request.web_search is False and "No web search",
        *(caveat.removesuffix(".") for caveat in request.caveats),
        request.files and f"Includes {shorten(', '.join(request.files), 200)}",
        request.already_approved and "This adds to an earlier approval",
        f"For: {request.name}, in {request.workspace}",
    ]
    return printable(". ".join(str(part) for part in parts if part), one_line=True)
