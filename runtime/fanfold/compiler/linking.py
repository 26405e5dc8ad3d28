"""Joins a script's program with those of the workflows that it runs."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace

from fanfold.compiler.positions import parts_of
from fanfold.contract.program import Program


@dataclass
class Inner:
    file: str
    name: str
    program: Program
    names: set[str] = field(default_factory=set)
    paths: set[str] = field(default_factory=set)
    """With `names`, what scripts call it by."""


def linked(whole: Program, inners: Iterable[Inner]) -> Program:
    code, parts = f"Object.assign({whole.code}, {{ workflows: [", parts_of(whole)
    for inner in inners:
        program, sites = inner.program, len(whole.sites)
        about = {"name": inner.name, "names": sorted(inner.names), "paths": sorted(inner.paths)}
        code += f"{{ ...{json.dumps(about | {'sites': sites})}, "
        lines = code.count("\n")
        parts += [p | {"file": p["file"] or inner.file, "from": p["from"] + lines} for p in parts_of(program)]
        if program.dialect == "claude-code":
            code += f"run: {program.code} }}, "
        else:
            args = asdict(program.header)["args"]
            scoped = f"(({{ agent, args, verify, workflow, worktree }}) => {program.code})"
            code += f"args: {json.dumps(args)}, run: (__ff) => {scoped}(__ff.api)(__ff) }}, "
        whole = _with(whole, inner)
    return replace(whole, code=f"{code}] }})", source_map={"parts": parts})


def _with(whole: Program, inner: Inner) -> Program:
    """All but the code."""
    program, sites, schemas = inner.program, len(whole.sites), len(whole.schemas)
    moved = [
        [line, column, None if schema is None else schema + schemas, *(file or [inner.file])]
        for line, column, schema, *file in program.sites
    ]
    return replace(
        whole,
        sites=[*whole.sites, *moved],
        schemas=[*whole.schemas, *program.schemas],
        needs=whole.needs.joined(program.needs),
        phases=list(dict.fromkeys([*whole.phases, *program.phases])),
        agents=[*whole.agents, *(f"{inner.name}/{name}" for name in program.agents)],
        models=list(dict.fromkeys([*whole.models, *program.models])),
        searches=bool(whole.searches or program.searches),
        links=max(whole.links, program.links, key=(False, None, True).index),
        uses_default=whole.uses_default or program.uses_default,
        functions=whole.functions | program.functions,
        asks=[*whole.asks, *(site + sites for site in program.asks)],
        holes=[*whole.holes, *([site + sites, *where] for site, *where in program.holes)],
    )
