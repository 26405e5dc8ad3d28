import os
import threading

import pytest
from playwright.async_api import async_playwright, expect

from fanfold.frontends.web.server import Server
from fanfold.host.archive import Archive
from web import chromium

PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def anyio_backend():
    """Playwright's blocking API keeps a loop running in the thread, where no other test could then start one."""
    return "asyncio"


async def launch(playwright):
    if firefox := os.environ.get("FANFOLD_TEST_FIREFOX"):  # test_firefox.py sets it.
        return await playwright.firefox.launch(channel="moz-firefox", executable_path=firefox)
    if (path := chromium.find(playwright)) is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("No Chromium: put one on PATH, set FANFOLD_TEST_CHROMIUM, or run `playwright install chromium`.")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    return await playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture(scope="module")
async def browser(anyio_backend):
    async with async_playwright() as playwright:
        expect.set_options(timeout=PATIENCE_MS)
        launched = await launch(playwright)
        yield launched
        await launched.close()


@pytest.fixture
def server(project):
    made = Server(Archive(project.dir, project.home))
    thread = threading.Thread(target=made.serve)
    thread.start()
    yield made
    made.stop()
    thread.join()


@pytest.fixture
async def page(browser, server):
    """A tab that fails its test if the app throws, or opens a dialog or another tab."""
    context = await browser.new_context(viewport={"width": 1280, "height": 900}, locale="en-US")
    context.set_default_timeout(PATIENCE_MS)
    tab, surprises = await context.new_page(), []
    for event in ("pageerror", "dialog", "popup"):
        tab.on(event, lambda what: surprises.append(what))
    yield tab
    await context.close()
    # Firefox reports each load that the page's policy blocks as an error.
    assert not [what for what in surprises if "blocked the loading of a resource" not in str(what)]
