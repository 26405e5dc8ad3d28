"""The verbs that show runs in a browser."""

from __future__ import annotations

import os
import sys
import threading
import webbrowser
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from fanfold.contract.errors import Refused
from fanfold.frontends.cli import output
from fanfold.frontends.web.export import export as page_of
from fanfold.host.archive import Archive


def ui(options: Namespace) -> int:
    from fanfold.frontends.web.server import Server  # An export can do without the time that this import takes.

    if not 0 <= options.port <= 65535:
        raise Refused("InvalidArgument", "--port must be from 1 to 65535. Leave it out to take any free one.")
    archive = Archive(options.workspace)
    start = f"#/{archive.find(options.run).id}" if options.run else ""
    server = Server(archive, options.port)
    url = server.url + start
    with suppress(KeyboardInterrupt):
        if options.json:
            output.emit({"url": url})
        else:
            output.say(url)
        sys.stdout.flush()
        output.note("Whoever has this address can read, stop and answer your runs. Ctrl-C ends the server, and no run.")
        # With no desktop, Python would start a text browser in this very terminal.
        desktop = sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
        if sys.stdout.isatty() and desktop and not options.no_open:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        server.serve()
    return 0


def export(options: Namespace) -> int:
    archive = Archive(options.workspace)
    stored = archive.find(options.run)
    page = page_of(archive, stored)
    if options.output in (None, "-"):
        if options.json:
            output.emit({"runId": stored.id, "html": page})
        else:
            output.content(page.encode())
        return 0
    path = Path(options.output).expanduser()
    try:
        size = path.write_bytes(page.encode())
    except OSError as error:
        raise Refused("InvalidArgument", f"Cannot write {path}: {error.strerror}. Give -o another file.") from None
    if options.json:
        output.emit({"runId": stored.id, "path": str(path.absolute()), "bytes": size})
    else:
        output.note(f"Wrote {path} ({size:,} bytes). It holds the run's prompts, output and diff.")
    return 0
