"""The events of a journal, each with a type. docs/journal.md gives their stored form.

Readers ignore fields and events that they do not know. A field that is added needs a default, since stored runs
lack it.
"""

import re
import time
from typing import Any, ClassVar, Literal, NamedTuple, NotRequired, Self, TypeAlias, TypedDict

from msgspec import UNSET, Struct
from msgspec.structs import replace

from fanfold.contract.calls import WORKSPACE, Call, Ref, stored_kind
from fanfold.contract.changes import Changes, Version
from fanfold.contract.diagnostics import Diagnostic, Position
from fanfold.contract.errors import CallFailed, StopReason
from fanfold.contract.kinds.traits import Search
from fanfold.contract.lineup import Effort
from fanfold.contract.program import Needs, Program
from fanfold.contract.usage import Spend

Json: TypeAlias = dict[str, Any]
Span: TypeAlias = tuple[int, int]
"""How many `Seen` and `Wrote` events its place had when something began, and when it ended."""
Shift: TypeAlias = tuple[str, str]
"""Two trees, whose differences are the changes that a call has been rechecked over since it ran."""


class Incoherent(Exception):
    """Events that each read well contradict each other, as when one is missing."""


class _Stored(Struct, omit_defaults=True, rename="camel", gc=False):
    pass


class Fact(_Stored):
    """What one event says. `tag` is its `type` in the journal."""

    tag: ClassVar[str]


class Entry(NamedTuple):
    """One stored event. `time` is in seconds since 1970, and `call` is a call's number in its run."""

    seq: int
    time: float
    call: int | None
    fact: Fact


# The run.


class StoredSettings(TypedDict):
    model: str
    effort: NotRequired[Effort | None]
    concurrency: int
    max_asks: int
    max_tokens: int | None
    max_cost_usd: int | float
    cluster: NotRequired[str]


class Home(NamedTuple):
    """Where a chain has been: its workspace, and the folder that held its runs' worktrees."""

    workspace: str
    worktrees: str


class Started(Fact):
    tag = "started"
    run_id: str
    chain_id: str
    amended_from: str | None
    name: str
    description: str
    workspace: str
    script_path: str | None
    script_file: str | None
    """The script's path within the workspace."""
    args: Json
    given: Json
    """The arguments as they were given, without the header's defaults."""
    settings: StoredSettings
    dry_run: bool
    epoch: int
    seed: str
    redo: list[str]
    keep: list[str]
    diagnostics: list[Diagnostic]
    commands: list[str]
    approved: Needs
    recheck: bool = True
    plain_summaries: bool = False
    """Whether its script is given tidied summaries of checks. A chain keeps to one wording, as prompts may quote it."""
    routes: dict[str, str] = {}
    """By the name of each model that it was known to use: its provider's, which for Claude is empty."""
    token_target: int | None = None
    """The `max_tokens` that it began with. Its script may go by that, so no resume changes it."""
    homes: list[Home] = []
    """Of a chain that has been unpacked: where it began, where it has been since, and last where it is."""
    unapproved: bool = False
    """Whether it, or what it rehearses, came in a pack and has not been approved here. Then no command is rechecked."""

    def after(self, fact: "Resumed | Arrived") -> Self:
        """The header as it stands after that event."""
        if isinstance(fact, Arrived):
            return replace(self, homes=fact.homes, approved=Needs(), unapproved=True)
        if fact.approved is None:
            return replace(self, settings=fact.settings)
        return replace(self, settings=fact.settings, approved=fact.approved, unapproved=False)


class Rewinding(Fact):
    """What a run is to do to the workspace before its first call, to take the chain's work out of it."""

    tag = "rewinding"
    changes: Changes
    permissions: dict[str, int] = {}
    edits: dict[str, Changes] = {}
    """By worktree: what was changed there by hand, and is to be changed again once it has been forked afresh."""


class Compiled(Fact):
    tag = "program"
    source: str
    program: Program


class Prelude(Fact):
    """The JavaScript behind the script API. `verify.loop` is in it, so a replay makes the same calls only on this."""

    tag = "prelude"
    code: str


class Resumed(Fact):
    tag = "resumed"
    settings: StoredSettings
    died_at: float | None = None
    """The last heartbeat of the owner before, if that was killed."""
    approved: Needs | None = None
    """What it was approved for, if it had come in a pack."""


class Left(_Stored):
    """How a run left what no snapshot has. Locally the times of files tell, but those do not travel."""

    ignored: dict[str, str] = {}
    """The workspace's ignored files and folders, each with a hash. That is empty where it cannot be vouched for."""
    refs: dict[str, str] = {}
    """The same for its repository's refs, with the objects that they name."""
    stripped: list[str] = []
    """The kept worktrees whose ignored files stayed behind."""
    unsettled: bool = False
    """Whether it was killed, and its workspace was not at hand with the times that tell of its last writes."""


class Arrived(Fact):
    """A pack has added to the chain, which ends its approval. With `left`, this run's latest events came in it."""

    tag = "arrived"
    homes: list[Home]
    left: Left | None = None


class Stop(Fact):
    """A request to the run's owner."""

    tag = "stop"
    reason: StopReason
    message: str


class Fault(_Stored):
    code: str
    message: str
    line: int | None = None
    column: int | None = None
    file: str = ""


class Ended(Fact):
    tag = "ended"
    status: Literal["running", "completed", "errored", "stopped", "planned"]
    """A view of a run that has not ended gives `running`, which is never stored."""
    result: Any = None
    error: Fault | None = None
    stop_reason: StopReason | None = None
    message: str | None = None


class Notice(Fact):
    tag = "notice"
    message: str


class Briefed(Fact):
    """The repository's instructions, for agents that start from here on. `digest` is empty if there are none."""

    tag = "briefed"
    files: list[str]
    digest: str


class Forecast(Fact):
    """Of the asks that are under way or queued. It replaces the one before, and with no `asks` it only ends that."""

    tag = "forecast"
    asks: int = 0
    cost: float | None = None
    covered: bool = True
    message: str = ""


# What the script said.


class Log(Fact):
    tag = "log"
    message: str


class Phase(Fact):
    tag = "phase"
    name: str


class Report(Fact):
    tag = "report"
    item: Any
    artifact: str | None


class Dashboard(Fact):
    tag = "dashboard"
    id: str
    kind: str
    spec: Json
    primary: bool
    title: str | None = None
    description: str | None = None


class Verification(Fact):
    """A verification begins, has made an `attempt`, or has ended with a `stop_reason`."""

    tag = "verification"
    id: int
    name: str
    attempt: Json | None = None
    passed: bool = False
    stop_reason: str | None = None
    summary: str = ""
    mends: list[int] = []
    """Of a pass: the earlier verifications that failed by the same check."""


# Calls.


class Doubt(_Stored):
    """Why a result is unchecked, and what to do."""

    text: str
    until: Literal["redone", "rechecked", "retried"] = "redone"
    """A later recheck can clear the second. The third is rechecked by the next amend, even if nothing changes."""


class Plan(_Stored):
    """The earlier call that a call is to reuse. `search` are paths for which its results must be found again."""

    run: str
    n: int
    unchecked: bool
    search: list[str] = []
    pending: bool = False
    """Whether it awaits a recheck."""
    doubt: Doubt | None = None
    shift: Shift | None = None
    rechecked: bool = False
    writes: list[Changes] | None = None
    """After a rewind: what to put back, if a recheck had to settle that."""


class Made(Fact):
    tag = "call"
    kind: str
    name: str
    args: Json
    key: str
    nth: int
    place: str = WORKSPACE
    phase: str | None = None
    line: int | None = None
    column: int | None = None
    after: Ref | None = None
    continues: Ref | None = None
    reason: str | None = None
    """Why it is not reused."""
    unchecked: bool = False
    """Whether it takes up an interrupted ask over a change."""
    reuse: Plan | None = None
    doubt: Doubt | None = None
    file: str = ""

    @classmethod
    def of(cls, call: Call[Any], reason: str | None, doubt: Doubt | None, reuse: Plan | None) -> Self:
        line, column, file = call.position
        where, decided = (call.place, call.phase, line, column, call.after, call.continues), (bool(doubt), reuse, doubt)
        return cls(call.kind.name, call.name, call.args, call.key, call.nth, *where, reason, *decided, file)

    def call(self, n: int) -> Call[Any]:
        where = self.place, self.phase, Position(self.line, self.column, self.file), self.after, self.continues
        return Call(n, stored_kind(self.kind, self.args), self.name, self.args, self.key, self.nth, *where)


class Rechecking(Fact):
    """A recheck has begun to repeat a command."""

    tag = "rechecking"
    command: str


class Rechecked(Fact):
    """Replaces the decision in a call's `Made`. With no `reuse` the call runs live, and may take up an earlier ask."""

    tag = "rechecked"
    reuse: Plan | None = None
    reason: str | None = None
    doubt: Doubt | None = None
    continues: Ref | None = None
    keeps: int | None = None
    """How many events of that ask stand. The tool call that they leave unanswered is made anew."""
    texts: list[str] = []
    """If that ask is to be revised: what its agent is told has changed."""
    shown: dict[str, str] = {}
    """By tool call: the new results that those tell of."""
    shift: Shift | None = None
    rewound: bool = False
    """Whether that ask's writes were taken out. Those that stand are then this call's own."""


class Began(Fact):
    tag = "began"
    reason: str | None = None
    again: bool = False
    """Whether this is an ask getting back the turn that it gave up to wait for an answer."""


class Failure(_Stored):
    code: str
    message: str
    draft: Any = UNSET


class Reused(_Stored):
    origin: Ref
    unchecked: bool
    saved: int | float | None
    doubt: Doubt | None = None
    shift: Shift | None = None
    rechecked: bool = False
    repairs: int = 0


class Repaired(Fact):
    """How many times an ask's answer went back to its agent."""

    tag = "repaired"
    count: int


class Outcome(Fact):
    """`at` is the script's clock when it gets the outcome, in milliseconds."""

    tag = "outcome"
    at: int
    value: Any = UNSET
    error: Failure | None = None
    reused: Reused | None = None
    output_tokens: int = 0
    """Of an ask, wherever it ran."""

    def __post_init__(self) -> None:
        if self.value is UNSET and self.error is None:
            raise ValueError("it has neither a value nor an error")

    @classmethod
    def done(cls, value: Any) -> Self:
        return cls(int(time.time() * 1000), value)

    @classmethod
    def failed(cls, error: CallFailed) -> Self:
        draft = UNSET if error.draft is None and error.code != "ValidationFailed" else error.draft
        return cls(int(time.time() * 1000), error=Failure(error.code, error.message, draft))


class Unchecked(Fact):
    """A reused call was later found to be unchecked, or a `once` command was `skipped` for another of its name."""

    tag = "unchecked"
    skipped: bool = False
    doubt: Doubt | None = None


class Document(Fact):
    tag = "artifact"
    id: str
    kind: str
    version: int
    content_type: str
    bytes: int
    blob: str
    path: str | None = None
    title: str | None = None
    description: str | None = None
    primary: bool = False


class Question(Fact):
    tag = "question"
    id: str
    key: str
    question: str
    schema: Json | None
    hole: str | None = None


class Answer(Fact):
    tag = "answer"
    id: str
    value: Any


# Conversations.


class Opened(Fact):
    """After a compaction, `texts` are the account and the task: in this event, so that no crash can part them."""

    tag = "opened"
    system: str
    tools: list[Json]
    texts: list[str] = []
    instructions: str = ""
    """The repository's, which come before `system`."""
    speaker: str = ""
    """Whose conversation it is, unless Claude's. No other is sent its blocks."""


class Session(NamedTuple):
    """An external agent's own record of a conversation."""

    id: str
    owner: Ref
    """The ask that has added to it last."""
    dollars: float = 0
    """What its agent says that it has cost so far."""


class Said(Fact):
    tag = "said"
    why: Literal["task", "reminder", "continue", "idle", "moved", "sent", "billed", "queued", "launched"]
    texts: list[str]
    shared: int = 0
    """How many characters of the first text other agents' tasks open with too. They are sent as a block."""
    session: Session | None = None
    """With `sent`: all that has been said is now going to this one. With `billed`: it has a new total."""


class Replied(Fact):
    tag = "turn"
    content: list[Json]
    stop: str
    tokens: int
    why: str = ""
    """Why it was refused or rejected. With this, its task is taken out of the conversation."""


class ToolResult(Fact):
    tag = "tool"
    id: str
    content: str | list[Json]
    error: bool = False
    accepted: Any = UNSET
    rejected: Any = UNSET
    problems: str = ""
    span: Span | None = None
    read: dict[str, str] = {}
    """By path: a hash of the file that it showed. It is empty for one that is missing."""
    touched: dict[str, str] = {}
    """The same for files that it changed or named, as it left them."""

    def exit_code(self, tool: str) -> int | None:
        """Of a shell, which is stored only as its agent was told it."""
        codes = re.findall(r"(?m)^\[exit code (-?\d{1,5})\]$", str(self.content)) if tool == "bash" else []
        return int(codes[-1]) if codes and not self.error else None


class Reached(Fact):
    """An agent's use of a function or of an MCP server's tool. One with effects is stored before it, and after."""

    tag = "reached"
    id: str
    """The tool call's."""
    source: str
    """As `uses` names it."""
    key: str
    """Hashes the tool and its input."""
    acts: bool
    result: str | None = None
    failed: bool = False


class Spent(Fact):
    tag = "spent"
    model: str
    usage: Spend


class Waiting(Fact):
    tag = "waiting"
    model: str
    why: str
    seconds: float


# Files.


class Snapshot(Fact):
    tag = "snapshot"
    tree: str | None
    git: dict[str, Version]
    place: str = WORKSPACE


class Saw(Fact):
    """What a call looked at, beyond its arguments."""

    tag = "saw"
    paths: list[str] = []
    globs: list[Search] = []
    texts: list[str] = []
    shell: bool = False
    base: str | None = None
    """The commits that the call's git revision stood for."""
    put_back: list[str] = []
    guards: list[str] = []
    """Globs for what its `protect` reaches through symlinks."""
    permissions: int | None = None
    """Of `paths`, which are about to go. A version says only whether a file is executable."""
    span: Span | None = None
    """Of a command."""


class Seen(Fact):
    """Files as they were found, with no call to blame."""

    tag = "seen"
    versions: dict[str, Version]
    place: str = WORKSPACE
    was: dict[str, Version] = {}
    """With `during`: what each of them held before."""
    during: Literal["stop", "background"] | None = None
    """Whether they changed while the run was stopped, or while processes that its calls had left were running."""


class Wrote(Fact):
    tag = "wrote"
    calls: list[int]
    changes: Changes
    tool: bool = False
    """Whether fanfold wrote them for the call, as against a process."""
    place: str = WORKSPACE
    permissions: dict[str, int] = {}
    """Of the ignored files that a process removed."""
    background: bool = False
    """Whether a process that another call had left was running too."""
    rewind: bool = False
    """Whether this is the taking out that `Rewinding` announced."""


class Checkout(Fact):
    """HEAD and the index, as the commands that start from here on find them."""

    tag = "checkout"
    commit: str | None = None
    branch: str | None = None
    staged: dict[str, str] = {}
    """Where the index differs from the commit: `MODE BLOB`, with zeros for a removal."""
    place: str = WORKSPACE


class Ignored(Fact):
    """The workspace's ignored files and folders as a run ends, at the time `at` in nanoseconds."""

    tag = "ignored"
    entries: list[str]
    at: int
    changed: dict[str, str] = {}
    """Those that were modified while the run was stopped, each with a path in it."""


class Rigged(Fact):
    """Files that a loop protects, and that the agent `by` changed while the loop ran. It may change them."""

    tag = "rigged"
    loop: str
    by: str
    changes: Changes


class WorktreeState(Fact, rename=None):
    """`base` is the tree that the worktree began as, and `merged` what it held when it was last merged."""

    tag = "worktree"
    name: str
    made_by: int
    base: str
    merged: str
    links: list[str] = []
    displaced: dict[str, list[list[Version]]] = {}
    path: str | None = None
    """Its folder, unless that has been removed."""
    discarded: bool = False
    lost_ignored: bool = False
    """Whether it lacks files that git ignores, because its folder was removed with them."""
    held: str | None = None
    """Its tree, while it has no folder."""
    followed: list[str] = []
    """Files that git ignores, and that count as its work."""
    commit: str | None = None
    branch: str | None = None
    prefix: str = ""
    """Where the workspace lies in its repository, and so the worktree in its folder, with a trailing slash."""
    setup: list[str] = []
    provided: list[str] = []
    """What `setup` has made in its folder."""
    cpus: float = 1
    memory: int = 0
    on_node: list[str] = []
    """What commands have made that only a node of a cluster has."""


FACTS: dict[str, type[Fact]] = {fact.tag: fact for fact in Fact.__subclasses__()}
NOTES = (Log, Phase, Report, Dashboard, Verification)
