"""Steps that the browser tests share."""

import sqlite3
from contextlib import closing

import anyio

from fanfold.frontends.web.export import export
from fanfold.host.archive import Archive


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


async def go(page, name):
    await page.get_by_role("navigation").get_by_role("link", name=name).click()


async def finish(project, script, **options):
    return await anyio.to_thread.run_sync(lambda: project.run(script, **options))


async def addresses(project, server, run):
    """The live page, and the same run as a file."""
    archive = Archive(project.dir, project.home)
    html = await anyio.to_thread.run_sync(export, archive, archive.find(run.run_id))
    (project.base / "run.html").write_text(html, "utf-8")
    return f"{server.url}#/{run.run_id}", (project.base / "run.html").as_uri()


async def fits(page):
    return await page.evaluate("document.documentElement.scrollWidth <= innerWidth")


async def each_view(project, server, page, run, tab=""):
    """Opens a tab of the run's live page, and then of its export."""
    live, file = await addresses(project, server, run)
    for address in (f"{live}/{tab}", f"{file}#/{run.run_id}/{tab}"):
        await page.goto(address)
        yield address


def move_back(project, run, seconds):
    """Makes all that the run has done so far that much older."""
    with closing(sqlite3.connect(Archive(project.dir, project.home).find(run.run_id).path)) as journal, journal:
        journal.execute("UPDATE events SET time = time - ?", (seconds,))
