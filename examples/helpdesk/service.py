"""A small help desk that embeds fanfold. Its script and its agents work on its tickets through its own functions.

    python examples/helpdesk/service.py --dry-run

Without `--dry-run` it needs a model, and writes to `helpdesk.json` in the current folder. The same functions serve the
command line:

    fanfold run examples/helpdesk/triage.ts --functions examples/helpdesk/service.py
"""

import sys
from pathlib import Path
from typing import Literal

import anyio
from pydantic import BaseModel, TypeAdapter

import fanfold

Team = Literal["billing", "platform", "docs"]
STORE = Path("helpdesk.json")


class Ticket(BaseModel):
    id: int
    text: str
    team: Team | None = None


_TICKETS = TypeAdapter(list[Ticket])
_AT_FIRST = [
    Ticket(id=1, text="I was charged twice in March.", team="billing"),
    Ticket(id=2, text="The invoice for April has the wrong VAT number."),
    Ticket(id=3, text="Uploads over 2 GB time out."),
]


def _load() -> list[Ticket]:
    return _TICKETS.validate_json(STORE.read_bytes()) if STORE.exists() else _AT_FIRST


@fanfold.function(effect="read")
def unassigned() -> list[Ticket]:
    """The tickets that no team has yet."""
    return [ticket for ticket in _load() if ticket.team is None]


@fanfold.function(effect="read")
def similar(words: str) -> list[Ticket]:
    """Finds assigned tickets that have any of these words."""
    wanted = set(words.lower().split())
    return [ticket for ticket in _load() if ticket.team and wanted & set(ticket.text.lower().split())]


async def assign(id: int, team: Team) -> None:
    """Hands a ticket to a team."""
    tickets = _load()
    if id not in (ticket.id for ticket in tickets):
        raise LookupError(f"there is no ticket {id}")
    STORE.write_bytes(_TICKETS.dump_json([t.model_copy(update={"team": team}) if t.id == id else t for t in tickets]))


functions = [unassigned, similar, assign]


def approve(request: fanfold.ApprovalRequest) -> bool:
    """This service lets a script use its functions, and nothing else."""
    return request.tools == "none" and not (request.commands or request.writes or request.worktrees)


async def main() -> int:
    try:
        async with fanfold.Runtime(".", approve=approve, functions=functions) as runtime:
            run = await runtime.create(Path(__file__).resolve().with_name("triage.ts"), dry_run="--dry-run" in sys.argv)
            summary = await run.wait()
    except fanfold.FanfoldError as error:
        print(error, file=sys.stderr)
        return 2
    print(summary.result or summary.message or summary.error)
    return int(summary.status != "completed")


if __name__ == "__main__":
    sys.exit(anyio.run(main))
