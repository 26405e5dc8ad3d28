"""The HTTP server behind `fanfold ui`: its socket and its routes."""

from __future__ import annotations

import secrets
import socket
from collections.abc import Awaitable, Callable
from functools import partial

import anyio
import uvicorn
from anyio.to_thread import run_sync
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route

from fanfold.contract.errors import FanfoldError, Refused
from fanfold.contract.values import encode, parse_json
from fanfold.frontends.web.guard import Guard
from fanfold.frontends.web.resources import Resources, diff, reused_diff
from fanfold.frontends.web.shell import Shell
from fanfold.host import control
from fanfold.host.archive import Archive
from fanfold.journal import StoredRun
from fanfold.views.page import Json

_ADDRESS = "127.0.0.1"


class Server:
    """It listens from the moment it is made, so `url` can be opened before `serve` has started."""

    def __init__(self, archive: Archive, port: int = 0) -> None:
        token, shell = secrets.token_hex(16), Shell(live=True)
        try:
            self._socket = socket.create_server((_ADDRESS, port))
        except OSError as error:
            advice = "Give another --port, or leave it out to take any free one."
            raise Refused("InvalidArgument", f"Cannot listen on port {port}: {error.strerror}. {advice}") from None
        self.url = f"http://{_ADDRESS}:{self._socket.getsockname()[1]}/{token}/"
        self._resources = Resources(archive)
        app = Guard(Starlette(routes=[Mount(f"/{token}", routes=_routes(self._resources, shell))]), token)
        self._server = uvicorn.Server(
            uvicorn.Config(
                app,
                log_level="error",
                access_log=False,  # It would hold the token.
                lifespan="off",
                ws="none",
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=2,
            )
        )

    def serve(self) -> None:
        """Returns after `stop`. On the main thread, a signal also ends it."""
        try:
            self._server.run([self._socket])
        finally:
            self._socket.close()
            self._resources.close()

    def stop(self) -> None:
        self._server.should_exit = True


def _routes(resources: Resources, shell: Shell) -> list[Route]:
    html = shell.html("fanfold").encode()

    async def home(_: Request) -> Response:
        return HTMLResponse(html, headers={"Content-Security-Policy": f"{shell.policy}; frame-ancestors 'none'"})

    def run(request: Request) -> StoredRun:
        return resources.archive.find(request.path_params["run"])

    def page(request: Request, _: bytes) -> Json:
        since = request.query_params.get("since", "0")
        if not (since.isdecimal() and len(since) < 20):
            raise Refused("InvalidArgument", "`since` must be the revision of an earlier reply.")
        return resources.page(run(request), int(since))

    def document(request: Request, _: bytes) -> Json:
        return resources.document(run(request), request.path_params["name"], request.path_params["version"])

    def stop(request: Request, _: bytes) -> Json:
        anyio.run(control.stop, run(request), "user", "It was stopped from its page.")
        return {}

    def answer(request: Request, body: bytes) -> Json:
        try:
            given = parse_json(body.decode())
        except ValueError:
            given = None
        match given:
            case {"question": str(question), "answer": str(text)}:
                return resources.answer(run(request), question, text)
        raise Refused("InvalidArgument", "Send a JSON object with the texts `question` and `answer`.")

    return [
        Route("/", home),
        Route("/runs", _json(lambda *_: resources.runs())),
        Route("/runs/{run}/page", _json(page)),
        Route("/runs/{run}/calls/{n:int}", _json(lambda r, _: resources.call(run(r), r.path_params["n"]))),
        Route("/runs/{run}/documents/{version:int}-{name}", _json(document)),
        Route("/runs/{run}/reports", _json(lambda r, _: resources.reports(run(r)))),
        Route("/runs/{run}/diff", _json(lambda r, _: diff(run(r)))),
        Route("/runs/{run}/reused-diff", _json(lambda r, _: reused_diff(run(r)))),
        Route("/runs/{run}/worktrees/{key}", _json(lambda r, _: resources.worktree_diff(run(r), r.path_params["key"]))),
        Route("/runs/{run}/stop", _json(stop), methods=["POST"]),
        Route("/runs/{run}/answer", _json(answer), methods=["POST"]),
    ]


def _json(handle: Callable[[Request, bytes], Json]) -> Callable[[Request], Awaitable[Response]]:
    """Handlers read journals, so each runs in a thread."""

    def respond(request: Request, body: bytes) -> Response:
        try:
            value, status = handle(request, body), 200
        except FanfoldError as error:
            value, status = {"problem": error.message}, {"NotFound": 404, "InvalidArgument": 400}.get(error.code, 409)
        except OSError as error:
            value, status = {"problem": f"{error}. Put that right, and try again."}, 500
        return Response(encode(value), status, media_type="application/json")

    async def endpoint(request: Request) -> Response:
        return await run_sync(partial(respond, request, await request.body()), abandon_on_cancel=True)

    return endpoint
