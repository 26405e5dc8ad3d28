"""Saved workflows, as text."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from fanfold.contract.values import printable


def as_text(catalogue: Mapping[str, list[dict[str, Any]]]) -> str:
    lines = []
    for workflow in catalogue["workflows"]:
        lines.append(
            f"{workflow['name']} ({workflow['scope']})"
            + (f": {workflow['description'].strip()}" if workflow["description"] else "")
        )
        if workflow["whenToUse"]:
            lines.append(f"  Use it: {workflow['whenToUse'].strip()}")
        if workflow.get("argsCut"):
            lines.append(f"  Its arguments are too long to list: read {workflow['path']}.")
        lines += [f"  {argument(name, spec)}" for name, spec in (workflow["args"] or {}).items()]
    lines += [f"Broken: {broken['path']}: {broken['reason']}" for broken in catalogue["invalid"]]
    return "\n".join(printable(line, one_line=True) for line in lines)


def argument(name: str, spec: Mapping[str, Any]) -> str:
    need = "required" if spec["required"] else "optional"
    if spec["default"] is not None:
        need = f"default {json.dumps(spec['default'], ensure_ascii=False)}"
    return f"{name} ({spec['type']}, {need})" + (f": {spec['description'].strip()}" if spec["description"] else "")
