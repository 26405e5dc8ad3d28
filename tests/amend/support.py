"""Small pieces that the resume and amend tests share."""

import sqlite3
from contextlib import closing

import anyio

from fanfold.host.archive import Archive


def live(summary, *kinds):
    """The names of the calls that were not reused, of these kinds or of all."""
    return sorted(call.name for call in summary.calls if not call.reused and call.kind in (kinds or [call.kind]))


def unchecked(summary):
    return sorted(call.name for call in summary.calls if call.unchecked)


def named(summary, name):
    return [call for call in summary.calls if call.name == name][-1]


def stored(project, summary):
    return Archive(project.dir, project.home).find(summary.run_id)


def sql(path, statement, *values):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, values).fetchall()


def after(seconds, step):
    async def delayed(_):
        await anyio.sleep(seconds)
        return step

    return delayed


async def never(_):
    await anyio.sleep_forever()


def stop_when(project, condition, method, *given, **options):
    """Starts a run with one of the Runtime's methods, and stops it once `condition()` holds."""

    async def main():
        async with project.runtime() as runtime:
            run = await getattr(runtime, method)(*given, **options)
            with anyio.fail_after(60):
                while not condition():
                    await anyio.sleep(0.005)
            await run.stop()
            return await run.wait()

    return anyio.run(main)


def runs(project):
    async def main():
        async with project.runtime() as runtime:
            return await runtime.runs()

    return anyio.run(main)
