"""The command line's verbs and flags."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable
from typing import NoReturn

from fanfold.contract.errors import Refused
from fanfold.contract.lineup import EFFORTS

_EPILOG = """\
RUN is a run's id, a unique prefix of it, or `last`.
Progress goes to stderr and the result to stdout.
Exit status: 0 completed, 1 errored, 2 refused before starting, 3 stopped."""
_SCRIPT = "a file, the name of a saved workflow, or - for standard input"
_WITH_SCRIPTS = ("check", "eval", "run", "resume", "amend", "save", "saved", "types", "guide", "init", "mcp")


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if self.prog.endswith((" run", " amend")) and re.match(r"unrecognized arguments: [^-]", message):
            message += ". Give a workflow its arguments with --args"
        raise Refused("InvalidArgument", f"{message[:1].upper()}{message[1:]}. See `{self.prog} --help`.")


def parse(words: list[str]) -> Namespace:
    parser = _Parser(
        prog="fanfold",
        description="Runs TypeScript scripts that orchestrate coding agents, and never pays twice for finished work.",
        epilog=_EPILOG,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--version", action="store_const", dest="handler", const="authoring:version", help="print the version"
    )
    verbs = parser.add_subparsers(title="verbs", metavar="VERB")

    def verb(name: str, handler: str, summary: str, *groups: Callable[[ArgumentParser], None]) -> ArgumentParser:
        sub = verbs.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
        sub.set_defaults(handler=handler)
        for add in (*groups, *[_functions] * (name in _WITH_SCRIPTS), _everywhere):
            add(sub)
        return sub

    _script_verbs(verb)
    _run_verbs(verb)
    _other_verbs(verb)
    if words and words[0] in verbs.choices:  # Only a verb's own parser can take flags between its positionals.
        return verbs.choices[words[0]].parse_intermixed_args(words[1:])
    if any(word in verbs.choices for word in words) and words[0].startswith("-") and words[0] not in ("-h", "--help"):
        parser.error("flags go after the verb")
    options = parser.parse_args(words or ["--help"])
    if options.handler is None:
        parser.error("give a verb")
    return options


def _script_verbs(verb: Callable[..., ArgumentParser]) -> None:
    sub = verb("check", "authoring:check", "check a script, and show what a run of it would be allowed to do")
    sub.add_argument("script", metavar="FILE", help=_SCRIPT)

    sub = verb(
        "eval",
        "running:evaluate",
        "run a snippet: files, git, commands and log, with nothing stored",
        _arguments,
        _approval,
    )
    sub.add_argument("code", metavar="CODE", help="TypeScript, or - for standard input; a lone expression is returned")
    sub.add_argument("--timeout", type=float, metavar="SECONDS", help="default 60")

    sub = verb(
        "run",
        "running:run",
        "check a script, ask for approval, and run it",
        _arguments,
        _approval,
        _settings,
        _dry_run,
        _detach,
    )
    sub.add_argument("script", metavar="FILE", help=_SCRIPT)

    verb("resume", "running:resume", "continue a stopped run", _run, _rulings, _approval, _settings, _detach)

    summary = "run an edited script, reusing a run's finished work"
    sub = verb("amend", "running:amend", summary, _run, _arguments, _rulings, _approval, _settings, _dry_run, _detach)
    sub.add_argument("script", nargs="?", metavar="FILE", help="default: the run's own script")
    sub.add_argument(
        "--keep", action="append", default=[], metavar="CALL", help="reuse these calls, even over a change"
    )
    sub.add_argument(
        "--rewind", action="store_true", help="take the chain's work out of the files, then put back what still holds"
    )
    sub.add_argument("--no-recheck", action="store_true", help="repeat no agent's commands to see if its answer holds")
    sub.add_argument("--plan", action="store_true", help="only say what would be reused, and what would run and why")


def _run_verbs(verb: Callable[..., ArgumentParser]) -> None:
    sub = verb("runs", "inspecting:runs", "list the workspace's runs, newest first")
    sub.add_argument("--all", action="store_true", help="those of every workspace")

    sub = verb("show", "inspecting:show", "show a run, or one call's transcript or output", _run)
    sub.add_argument("call", nargs="?", metavar="CALL", help="a call's id or name")

    verb("watch", "watching:watch", "follow a run until it ends, and answer its questions", _run)

    sub = verb("artifact", "inspecting:artifact", "print a document's bytes, or a dashboard as text, CSV or JSON", _run)
    sub.add_argument("id", metavar="ID")
    sub.add_argument("--format", choices=("text", "csv", "json"), help="for a dashboard (default: text)")
    sub.add_argument("--version", type=int, metavar="N", help="default: the latest")

    sub = verb("ui", "browsing:ui", "serve the runs as live pages, on this machine only")
    sub.add_argument("run", nargs="?", metavar="RUN", help="start at this run's page")
    sub.add_argument("--port", type=int, default=0, metavar="N", help="default: any free port")
    sub.add_argument("--no-open", action="store_true", help="only print the address")

    sub = verb("export", "browsing:export", "write a run's page as one self-contained HTML file", _run)
    sub.add_argument("-o", "--output", metavar="FILE", help="default: standard output")

    sub = verb("pack", "travelling:pack", "write a run's chain as one file, which holds its prompts and files", _run)
    sub.add_argument("-o", "--output", metavar="FILE", required=True, help="best outside the workspace")

    sub = verb("unpack", "travelling:unpack", "take up a packed chain in this workspace, with no approval")
    sub.add_argument("file", metavar="FILE")
    sub.add_argument("-y", "--yes", action="store_true", help="set aside a worktree that was edited here, unasked")

    verb("stop", "managing:stop", "stop a run so that it can be resumed", _run)

    sub = verb("answer", "managing:answer", "answer a run's question", _run)
    sub.add_argument("question", metavar="QUESTION", help="its id")
    sub.add_argument("answer", metavar="ANSWER", help="text, or JSON for a typed question")

    which = verb("diff", "diffing:diff", "show what a run changed in the files", _run).add_mutually_exclusive_group()
    which.add_argument("--worktree", metavar="NAME", help="the work in one of its worktrees instead")
    which.add_argument("--reused", action="store_true", help="what the work that it reused changed instead")

    verb("undo", "managing:undo", "put back what a run changed: all of it, or on a conflict nothing", _run, _yes)
    verb("rm", "managing:remove", "remove a run, keeping what later runs of its chain need", _run, _yes)

    sub = verb("gc", "managing:collect", "remove old runs, and free all that no run needs", _yes)
    sub.add_argument("--older-than", type=age, default="30d", metavar="AGE", help="such as 12h or 2w (default 30d)")
    sub.add_argument("--dry-run", action="store_true", help="only show what would go")
    sub.add_argument("--all", action="store_true", help="in every workspace")


def _other_verbs(verb: Callable[..., ArgumentParser]) -> None:
    sub = verb("save", "saved_verbs:save", "check a script, and save it to be run by name")
    sub.add_argument("script", metavar="FILE", help="a file, or - for standard input")
    sub.add_argument("name", nargs="?", metavar="NAME", help="default: the file's name")
    sub.add_argument("--description", metavar="TEXT", help="default: the one in its header")
    sub.add_argument("--when-to-use", metavar="TEXT")
    sub.add_argument(
        "--scope", choices=("project", "global"), default="project", help="this workspace (default), or all"
    )

    verb("verify", "check_task:verify", "hold your own work, or your agent's, to an approved check", _verify, _approval)
    verb("saved", "saved_verbs:saved", "list the saved workflows")
    verb("types", "authoring:types", "print the script API, as a TypeScript declaration file")
    sub = verb("init", "editor_setup:init", "set a folder of scripts up for an editor")
    sub.add_argument("folder", nargs="?", default=".", metavar="FOLDER", help="default: the workspace")

    sub = verb("doctor", "doctor_verb:examine", "say which providers and confinement this machine has")
    sub.add_argument(
        "--live", nargs="*", metavar="MODEL", help="also make one cheap ask of each provider, or of these models"
    )

    sub = verb("guide", "saved_verbs:guide", "print the guide to writing workflows")
    sub.add_argument("topic", nargs="?", metavar="TOPIC", help="one section, such as agents or reuse")

    sub = verb(
        "mcp", "mcp_verb:mcp", "serve the workflow tools over MCP, on standard input and output", _approval, _settings
    )
    sub.add_argument(
        "--structured-content",
        action=BooleanOptionalAction,
        help="send each reply's fields beside its text (default: unless the client would show them to its model)",
    )


def _verify(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=("declare", "accept", "run", "status", "close"))
    parser.epilog = "`run` and `status` exit 1 while an active task has no pass for its artifact as it is now."
    spec = parser.add_argument_group("declare")
    spec.add_argument("--artifact", metavar="PATH", help="the file or folder that is being produced")
    spec.add_argument("--cmd", metavar="LINE", help="the shell command that judges it")
    spec.add_argument("--pass-on", metavar="RULE", help="exit-zero (default), regex:PATTERN or jq:FILTER")
    spec.add_argument("--timeout-ms", type=float, metavar="N", help="for each run of the command (default 300000)")
    spec.add_argument("--rubric", metavar="TEXT", help="in place of --cmd: what a critic judges it by")
    spec.add_argument("--model", dest="model_override", metavar="MODEL", help="the critic's model")
    spec.add_argument("--kind", choices=("bash", "critic"), help="default: by --cmd or --rubric")
    spec.add_argument("--task", metavar="NAME", help="a name for the task")
    spec.add_argument("--max-iter", type=int, metavar="N", help="default 5")
    spec.add_argument("--max-cost", dest="max_cost_usd", type=dollars, metavar="USD")
    spec.add_argument("--max-ms", type=float, metavar="N", help="time allowed, from accepting")
    closing = parser.add_argument_group("close")
    closing.add_argument("--reason", help="passed, budget-iter, budget-cost, wall-clock, fixpoint or user-closed")
    closing.add_argument("--restore-best", action="store_true", help="put the artifact back as it was at its best")


def _everywhere(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-C", dest="workspace", default=".", metavar="DIR", help="the workspace (default: the current folder)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _functions(parser: ArgumentParser) -> None:
    parser.add_argument("--functions", metavar="FILE", help="a Python file whose functions scripts and agents may call")


def _run(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="an id, a unique prefix, or `last`")


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--arg", action="append", default=[], metavar="KEY=VALUE", help="one of the script's arguments")
    parser.add_argument("--args", metavar="JSON", help="the arguments as a JSON object, or @FILE")


def _rulings(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--redo", action="append", default=[], metavar="CALL", help="run these calls again: an id, or a glob over names"
    )
    parser.add_argument(
        "--assume-done",
        action="append",
        default=[],
        metavar="CALL",
        help="take an interrupted `once` command as having succeeded",
    )


def _yes(parser: ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="approve without asking")


def _approval(parser: ArgumentParser) -> None:
    _yes(parser)
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="CMD",
        help="approve this command, for a script that has only commands",
    )


def _dry_run(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--dry-run", action="store_true", help="make up answers and skip commands: no key, cost or change"
    )


def _detach(parser: ArgumentParser) -> None:
    parser.add_argument("--detach", action="store_true", help="once approved, print the run's id and leave it going")


def _settings(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="for agents whose persona names none")
    parser.add_argument("--effort", choices=EFFORTS, help="how much those think (default: the model's own)")
    parser.add_argument("--concurrency", type=int, metavar="N", help="asks at once (default 16)")
    parser.add_argument("--max-asks", type=int, metavar="N", help="stop after this many live asks (default 1000)")
    parser.add_argument("--max-tokens", type=int, metavar="N", help="stop after this many tokens")
    parser.add_argument("--max-cost", type=dollars, metavar="USD", help="stop after this many dollars (default 50)")
    parser.add_argument("--cluster", metavar="ADDRESS", help="run worktrees' commands on this Ray cluster, or `none`")
    parser.add_argument(
        "--writable", action="append", default=[], metavar="DIR", help="another folder that agents' shells may write to"
    )


def age(text: str) -> float:
    """In seconds. A bare number is days."""
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw]?)", text)):
        raise ArgumentTypeError(f"{text!r} is not an age: give a number and one of s, m, h, d and w, such as 30d")
    return float(found[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}[found[2] or "d"]


def dollars(text: str) -> float:
    return float(text.removeprefix("$"))
