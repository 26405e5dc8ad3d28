"""One call in full: an ask's conversation, a command's output, or any other call's arguments and outcome."""

from __future__ import annotations

import json
from collections.abc import Iterable
from textwrap import indent
from typing import Any

from msgspec import UNSET

from fanfold.contract.entries import Entry, Opened, Replied, Said, ToolResult
from fanfold.contract.values import printable
from fanfold.views import standing


def steps(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    """Each step has a `role` (script, fanfold, agent, thinking or tool), a `time` and its `text`.

    A tool step also has its `name`, `input`, whether it was an `error` or a `rejected` draft, and maybe an `image`.
    Its `text` is None until it has a result. A shell's has an `exitCode`.
    """
    found: list[dict[str, Any]] = []
    tools: dict[str, dict[str, Any]] = {}
    for entry in entries:
        if isinstance(fact := entry.fact, Said | Opened):
            for index, text in enumerate(fact.texts):
                role = "script" if isinstance(fact, Said) and fact.why == "task" and index == 0 else "fanfold"
                found.append({"role": role, "time": entry.time, "text": text})
        elif isinstance(fact, Replied):
            for block in fact.content:
                if block["type"] in ("tool_use", "server_tool_use"):
                    tools[block["id"]] = {
                        "role": "tool",
                        "time": entry.time,
                        "name": block["name"],
                        "input": block["input"],
                        "text": None,
                    }
                    found.append(tools[block["id"]])
                elif block["type"] == "web_search_tool_result" and block["tool_use_id"] in tools:
                    pages = block["content"] if isinstance(block["content"], list) else []
                    tools[block["tool_use_id"]]["text"] = "\n".join(
                        f"{page.get('title')} {page.get('url')}" for page in pages
                    )
                elif (text := block.get("text") or block.get("thinking") or "").strip():
                    found.append(
                        {"role": "agent" if block["type"] == "text" else "thinking", "time": entry.time, "text": text}
                    )
        elif isinstance(fact, ToolResult) and (step := tools.get(fact.id)):
            content = fact.content
            step |= (
                {"text": content} if isinstance(content, str) else {"text": "(an image)", "image": content[0]["source"]}
            )
            step |= {"error": fact.error, "rejected": fact.rejected is not UNSET}
            if (code := fact.exit_code(step["name"])) is not None:
                step["exitCode"] = code
    return found


def as_text(detail: dict[str, Any]) -> str:
    """`detail` is a call's summary, with its `args`, `value` and `steps`."""
    flags = [standing.of_call(detail), *["reused"] * detail["reused"], *["unchecked"] * detail["unchecked"]]
    parts = [f"{detail['kind']} {detail['name']} [{detail['id']}]: {', '.join(flags)}"]
    if detail["reason"]:
        parts.append(f"Not reused: {detail['reason']}")
    if detail["doubt"]:
        parts.append(f"Unchecked: {detail['doubt']}")
    for step in detail["steps"]:
        if step["role"] == "tool":
            note = " (rejected)" if step.get("rejected") else " (failed)" if step.get("error") else ""
            note = f" (exit {step['exitCode']})" if step.get("exitCode") else note
            parts.append(
                _section(f"{step['name']}{note}", f"{_fields(step['input'])}\n→ {step['text'] or '(no result)'}")
            )
        else:
            parts.append(_section(step["role"], step["text"]))
    value = detail["value"]
    if not detail["steps"]:
        parts.append(_section("arguments", _fields(detail["args"])))
    if detail["error"]:
        parts.append(_section("error", f"{detail['error']['code']}: {detail['error']['message']}"))
    elif detail["kind"] == "run" and value:
        parts += [_section(stream, value[stream]) for stream in ("stdout", "stderr") if value[stream]]
        parts.append(f"── exit {value['exitCode']}")
    elif detail["state"] == "done":
        parts.append(_section("result", _shown(value)))
    return printable("\n\n".join(parts))


def _section(title: str, text: str) -> str:
    return f"── {title}\n{text.rstrip()}"


def _fields(given: Any) -> str:
    """One to a line, so that a file's contents or a shell script read as they were written."""
    if not isinstance(given, dict) or not given:
        return _shown(given)
    shown = {name: _shown(value).rstrip("\n") for name, value in given.items()}
    return "\n".join(
        f"{name}:\n{indent(text, '  ')}" if "\n" in text else f"{name}: {text}" for name, text in shown.items()
    )


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    short = json.dumps(value, ensure_ascii=False)
    return short if len(short) <= 100 else json.dumps(value, ensure_ascii=False, indent=2)
