"""What a kind of call must say of itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, TypeAlias, TypedDict, TypeVar

from fanfold.contract.program import Needs
from fanfold.contract.shapes import Shape

A = TypeVar("A", bound=Mapping[str, Any])
"""The type of a kind's arguments."""


class Need(NamedTuple):
    """What a run must have been approved for. `what` and `advice` word the refusal."""

    what: str
    advice: str
    met_by: Callable[[Needs], bool]


class Reach(Enum):
    """What a call can change, which decides what it is blamed for if its run is killed under it."""

    NOTHING = auto()
    WORKTREE_FOLDER = auto()
    """It makes or removes a worktree, and changes no file of the workspace or of another worktree."""
    NAMED_PATHS = auto()
    ANY_PATH = auto()
    """fanfold writes for it, to paths that its arguments do not name."""
    PROCESS = auto()
    """Anything, once it has begun."""
    TOOLS = auto()
    """Whatever the tool that its agent is using can."""


@dataclass(frozen=True)
class Effect(Generic[A]):
    reach: Reach
    names: Callable[[A], str] = lambda _: ""
    """Text in which the paths that it aims at stand."""


class Pretence(NamedTuple):
    """What a dry run gives in place of serving a call."""

    value: Any = None
    sample: bool = False
    """Whether to make up a value that fits the call's schema instead."""
    counted: bool = False
    """Whether it counts against `dry_run_calls`."""
    otherwise: Any = None
    """What it gives when its failure is rehearsed."""


CUT_SHORT = ("Timeout", "WorldReadCapExceeded", "Cancelled", "ValidationFailed")
"""The failures after which a call may have taken effect."""


class Rule(Enum):
    """Which of the rules in `replay` decides on a call's reuse."""

    NEVER = auto()
    AFRESH = auto()
    """Made again in every run, in the turn that it had."""
    SIGHT = auto()
    """Reused until something that it saw or wrote has changed."""
    GLANCE = auto()
    """As SIGHT. It takes no time, so one that failed is made again in the turn that it had."""
    COMMAND = auto()
    ASK = auto()
    QUESTION = auto()
    TIMER = auto()
    FORK = auto()
    MERGE = auto()
    FUNCTION = auto()
    """No snapshot shows what it goes by. So it is made again, unless it has effects."""


Search: TypeAlias = tuple[str | None, bool]
"""A glob (None for every file), and whether a bare name in it matches at any depth."""


class Sight(NamedTuple):
    """What a call's arguments say that it looks at."""

    everything: bool = False
    path: str | None = None
    """A file, or a folder with all that is in it."""
    searches: Sequence[Search] = ()
    texts: Sequence[str] = ()
    """Prompts and command lines, which may name paths from the folder `cwd`."""
    cwd: str = ""
    judged: Sequence[str] = ()
    """The files and folders that a critic answers for."""
    base: str | None = None
    """A git revision."""
    presence: bool = False
    """Whether all that it tells is whether `path` is there."""


class Attempt(TypedDict):
    """An attempt of the verification called `name`. Attempt 0 is a check that no loop will follow up."""

    name: str
    attempt: int


class Ties(NamedTuple):
    """What else in its run a call belongs with."""

    once: str = ""
    particulars: Mapping[str, object] = {}
    """What a `once` command does, beyond its name and place. It does not match on these."""
    agent: int | None = None
    anonymous: bool = False
    """Whether that agent has no name."""
    read_only: bool = False
    """Whether that agent can change no file."""
    marks: Mapping[str, object] | None = None
    """What tells it from calls that match on the same things."""
    worktree: str = ""
    """The worktree that it makes, merges or discards."""
    for_one_ask: bool = False
    """Whether that worktree serves a single ask, and is never merged."""
    works_on: Attempt | None = None
    checks: Attempt | None = None
    custom: Attempt | None = None
    """The attempt whose `verify.custom` made the call."""
    watch: Sequence[str] = ()
    protect: Sequence[str] = ()
    only: Sequence[str] | None = None
    is_its_own_once: bool = False
    """Whether `once` is made of its arguments, as against a name that the script gave."""


class Role(Enum):
    """What a call is to an agent. With any but NONE, the script says which agent, and the call is made in its place."""

    NONE = auto()
    ASKS = auto()
    """It adds to the agent's conversation, after the agent's earlier asks have ended."""
    FOLLOWS = auto()
    """It is about the agent's latest ask."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Kind(Generic[A]):
    """No field has a default, so that one left out is a type error and never an unsafe guess."""

    name: str
    shapes: Mapping[str, Shape]
    """An argument named `worktree` is taken out, and becomes the call's place."""
    label: Callable[[A], str | None]
    """With None, it goes by its agent, its worktree or its kind."""
    matches_on: Callable[[A], Any]
    """Goes into its key, so for a released kind this can never change."""
    needs: Callable[[A], Need | None]
    effect: Effect[A]
    pretend: Pretence | None
    """With None, a dry run serves it."""
    reuse: Rule
    sees: Callable[[A], Sight]
    ties: Callable[[A], Ties]
    role: Role
    typed: bool
    """Whether the script's type argument is added to the arguments, as `schema`."""
    in_snippet: bool
    uses_files: bool
    """Whether its place must be there, and have a snapshot, before it is served."""

    def __post_init__(self) -> None:
        if self.effect.reach is not Reach.NOTHING and not (self.pretend and self.uses_files):
            raise ValueError(f"{self.name} has an effect, so it needs `pretend` and `uses_files`")

    def __repr__(self) -> str:
        return f"<Kind {self.name}>"


NO_EFFECT: Effect[Any] = Effect(Reach.NOTHING)
_BLIND, _UNTIED = Sight(), Ties()


def nothing(args: object) -> None:
    return None


def all_arguments(args: A) -> A:
    return args


def blind(args: object) -> Sight:
    return _BLIND


def untied(args: object) -> Ties:
    return _UNTIED
