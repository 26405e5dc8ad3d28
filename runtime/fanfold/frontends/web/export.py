"""A run's page as one file, with everything that the live page would load on demand."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from fanfold.contract.errors import FanfoldError
from fanfold.frontends.web.resources import Resources, diff, reused_diff
from fanfold.frontends.web.shell import Shell
from fanfold.host.archive import Archive
from fanfold.journal import StoredRun
from fanfold.views.page import Json


def export(archive: Archive, stored: StoredRun) -> str:
    resources = Resources(archive, follow=False)
    try:
        page = resources.page(stored)
        loaders: dict[str, Callable[[], Json]] = {
            "diff": partial(diff, stored),
            "reports": partial(resources.reports, stored),
        }
        if page["parts"]["run"]["amendedFrom"]:
            loaders["reused-diff"] = partial(reused_diff, stored)
        for _, call in page["calls"]["put"]:
            loaders[f"calls/{call['n']}"] = partial(resources.call, stored, call["n"])
        for tree in page["parts"]["worktrees"]:
            loaders[f"worktrees/{tree['key']}"] = partial(resources.worktree_diff, stored, tree["key"])
        for artifact in page["parts"]["artifacts"]:
            for number in range(1, len(artifact["versions"]) + 1):
                loaders[f"documents/{number}-{artifact['id']}"] = partial(
                    resources.document, stored, artifact["id"], number
                )
        data = [("page", page), *((name, _or_why_not(load)) for name, load in loaders.items())]
    finally:
        resources.close()
    return Shell(live=False).html(f"{page['parts']['run']['name'] or stored.id} · fanfold", data)


def _or_why_not(load: Callable[[], Json]) -> Json:
    """A part that is lost says so in its own place, and the rest of the page is still written."""
    try:
        return load()
    except FanfoldError as error:
        return {"problem": error.message}
