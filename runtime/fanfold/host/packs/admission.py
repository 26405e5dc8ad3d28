"""What stands between a run that came in a pack and its going on here."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from anyio.to_thread import run_sync

from fanfold.contract.approval import ApprovalRequest
from fanfold.contract.entries import Compiled, Prelude
from fanfold.contract.errors import Refused
from fanfold.contract.program import Needs
from fanfold.contract.values import listing
from fanfold.host import chains, rewinds
from fanfold.host.preparing import Preparer
from fanfold.host.scripts import Loaded
from fanfold.host.starts import Start
from fanfold.journal import StoredRun, migrations
from fanfold.replay.past import PastRun
from fanfold.sandbox import installed_prelude

_UNVOUCHED = (
    "Its stored program is not what this fanfold makes of its script: another version compiled it, or it was altered. "
    "It can do only what is approved. To run the script as it reads, amend with its file."
)
_NOT_RECHECKED = (
    "No recorded command was repeated, because the chain came in a pack and has not been approved here. "
    "An amend, or a plan, that is approved rechecks them."
)


async def require_its_work(stored: StoredRun, past: PastRun, workspace: Path) -> None:
    """A resume would take the work for done, whatever the files hold."""
    with stored.shelf.held():
        missing = await rewinds.lacking(await run_sync(chains.load, stored), past, workspace)
    if missing:
        message = (
            f"Run {stored.id} was not resumed, because this workspace lacks its work in {listing(missing)}. "
            f"To put that back for nothing, and go on: fanfold amend {stored.id} --rewind"
        )
        raise Refused("Conflict", message)


async def request(
    wanted: ApprovalRequest, external: Iterable[str], stored: tuple[Compiled, str] | None, preparer: Preparer
) -> tuple[ApprovalRequest, list[str]]:
    """With the notices for the run. `stored` is the script and the prelude, if those are the pack's."""
    wanted = replace(wanted, unpacked=True, external=tuple(sorted(external)))
    if stored is None or await _is_as_written(preparer, *stored, Path(wanted.workspace)):
        return wanted, []
    code, files = stored[0].program.code, {"(its script API)": stored[1]}  # An approver is promised what will run.
    return replace(wanted, script=code, files=files, caveats=(*wanted.caveats, _UNVOUCHED)), [_UNVOUCHED]


async def request_for(start: Start, wanted: ApprovalRequest, preparer: Preparer, *, is_stored: bool) -> ApprovalRequest:
    stored = (Compiled(start.source, start.program), start.prelude) if is_stored else None
    wanted, notices = await request(wanted, start.cast.external(start.settings.choose), stored, preparer)
    start.notices += notices
    return wanted


def lacks_approval(start: Start) -> bool:
    """For a plan or a dry run: whether it could recheck what came in a pack, and nobody has approved that."""
    if not (start.earlier and start.earlier.homes):
        return False
    return start.earlier.unapproved or start.granted.joined(start.program.needs) != start.granted.joined(Needs())


def forgo_rechecks(start: Start) -> None:
    start.unapproved = True
    start.notices += [_NOT_RECHECKED] * (start.recheck and start.program.needs != Needs())


async def _is_as_written(preparer: Preparer, compiled: Compiled, prelude: str, workspace: Path) -> bool:
    """Whether the stored code is what its source gives, on a script API that this fanfold has."""
    known = [installed_prelude(), *(fact.code for fact in migrations.lacking(1) if isinstance(fact, Prelude))]
    stored = compiled.program
    checked, _ = await preparer.check(Loaded(compiled.source, folder=workspace / stored.folder, kept=stored.files))
    again = checked.program
    return prelude in known and again is not None and (again.code, again.schemas) == (stored.code, stored.schemas)
