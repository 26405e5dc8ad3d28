"""Which paths a glob covers. Searching and freshness both ask here, so they cannot disagree.

`*` and `?` stay within one name and match a leading dot; `**` as a whole name crosses folders. `{a,b}`, `[a-z]`
and `[!a]` work, `\\` escapes, and a bracket or brace that is never closed is plain text.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

MAX_ALTERNATIVES = 1024

_MAX_EXPANDED = 131_072
_TOKEN = re.compile(r"\\.|\[[!^]?+\]?+[^\]/]*+\]|.", re.DOTALL)


def covers(pattern: str | None, path: str, *, anywhere: bool = False) -> bool:
    """Whether `pattern` matches the workspace-relative `path`. None covers every path.

    `anywhere` is grep's rule: a pattern with no slash matches at any depth, a plain name also matches what lies
    beneath it, and a leading `!` inverts the pattern.
    """
    if pattern is None:
        return True
    try:
        return matcher(pattern, anywhere).match(path) is not None
    except ValueError:
        # Nothing can be ruled out for a pattern that is too large to expand.
        return True


@lru_cache(maxsize=4096)
def matcher(pattern: str, anywhere: bool = False) -> re.Pattern[str]:
    """`covers` as a regular expression, for use on many paths. Raises ValueError as `alternatives` does."""
    if anywhere and not pattern:
        return re.compile("")
    inverted = anywhere and pattern.startswith("!")
    choices = []
    for choice in alternatives(pattern[1:] if inverted else pattern):
        names = split(choice)
        beneath = inverted or (anywhere and all(literal(name) is not None for name in names))
        if anywhere and "/" not in choice.rstrip("/"):
            names = ["**", *names]
        choices.append(_path_expression(names))
        if beneath:
            choices.append(_path_expression([*names, "**"]))
    return re.compile(f"(?{'!' if inverted else ':'}{'|'.join(choices)})", re.DOTALL)


def alternatives(pattern: str) -> list[str]:
    """The pattern with its braces multiplied out. Raises ValueError past MAX_ALTERNATIVES."""
    tokens = _TOKEN.findall(pattern)
    opened: list[int] = []
    braces = set()
    for at, token in enumerate(tokens):
        if token == "{":
            opened.append(at)
        elif token == "}" and opened:
            braces |= {opened.pop(), at}
    current = [""]
    outer: list[tuple[list[str], list[str]]] = []
    for at, token in enumerate(tokens):
        if at in braces and token == "{":
            outer.append((current, []))
            current = [""]
        elif at in braces:
            heads, tails = outer.pop()
            tails += current
            if len(heads) * len(tails) > MAX_ALTERNATIVES:
                raise ValueError(f"its braces make more than {MAX_ALTERNATIVES} alternatives")
            current = [head + tail for head in heads for tail in tails]
        elif token == "," and outer:
            outer[-1][1].extend(current)
            current = [""]
        else:
            current = [text + token for text in current]
            if len(current) > 1 and len(current) * len(current[0]) > _MAX_EXPANDED:
                raise ValueError("its braces multiply it out to too great a length")
    return current


def split(choice: str) -> list[str]:
    """The names in one alternative. A trailing slash stands for everything in that folder."""
    names = [name for name in choice.split("/") if name not in ("", ".")]
    return [*names, "**"] if choice.endswith("/") or choice == "." else names


def literal(name: str) -> str | None:
    """The one file name that `name` spells, or None if it has a wildcard."""
    tokens = _TOKEN.findall(name)
    if any(token in ("*", "?") or _is_class(token) for token in tokens):
        return None
    return "".join(token[-1] for token in tokens)


def escaped(path: str) -> str:
    """The glob that matches just this path."""
    return re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", path)


def spelled(choice: str) -> tuple[str, str]:
    """The file or folder that one alternative spells out before its first wildcard, and the rest of it."""
    names, plain = split(choice), []
    while names and (name := literal(names[0])) is not None:
        plain.append(name)
        del names[0]
    return "/".join(plain), "/".join(names)


def forms(glob: str) -> tuple[str, str]:
    """In a loop's options, a folder's name stands for all that is in it."""
    return glob, f"{glob.rstrip('/')}/**"


def reaches(globs: Collection[str], entry: str) -> bool:
    """Whether they cover a file, or a folder's files, or name a path in that folder."""
    named = (spelled(choice)[0] for glob in globs for choice in alternatives(glob))
    return within(globs, entry) or within(globs, f"{entry}/file") or any(one.startswith(f"{entry}/") for one in named)


def within(globs: Iterable[str], path: str) -> bool:
    return any(covers(form, path) for glob in globs for form in forms(glob))


def _is_class(token: str) -> bool:
    return token[0] == "[" and len(token) > 1


def _path_expression(names: list[str]) -> str:
    # What lies between two wildcards has a fixed length, so its first fit is as good as any later one.
    # Atomic groups say so, here and within a name, which keeps matching polynomial.
    if names and names[-1] == "**":
        names = [*names, "*"]
    runs = [""]
    for at, name in enumerate(names):
        if name == "**":
            runs.append("")
        else:
            end = r"\Z" if at == len(names) - 1 else "/"
            runs[-1] += f"(?>{_name_expression(name)}{end})"
    return runs[0] + "".join(f"(?>(?:[^/]++/)*?{run})" for run in runs[1:]) if names else "(?!)"


def _name_expression(name: str) -> str:
    runs = [""]
    for token in _TOKEN.findall(name):
        if token == "*":
            runs.append("")
        elif token == "?":
            runs[-1] += "[^/]"
        else:
            runs[-1] += _class_expression(token[1:-1]) if _is_class(token) else re.escape(token[-1])
    expression = runs[0] + "".join(f"(?>[^/]*?{run})" for run in runs[1:-1])
    if len(runs) > 1:
        expression += f"[^/]*{runs[-1]}"
    # Web frameworks name files `[id].tsx`, and people paste such paths as they are.
    return f"(?:{expression}|{re.escape(name)})" if "[" in name else expression


def _class_expression(body: str) -> str:
    negated = body[0] in "!^"
    spans = re.findall(r"(.)(?:-(.))?", body[negated:], re.DOTALL)
    members = "".join(f"{re.escape(low)}-{re.escape(high or low)}" for low, high in spans if low <= (high or low))
    if negated:
        return f"[^/{members}]"
    return f"(?!/)[{members}]" if members else "(?!)"
