"""The server's guards and replies, and the two verbs."""

import http.client
import json
import signal
import socket
import sqlite3
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urlsplit

from fanfold.contract.entries import Began, Dashboard, Entry, Log, Made, Report
from fanfold.host.archive import Archive
from fanfold.host.reader import Reader
from fanfold.views.page import Page
from fanfold.views.run_view import RunView


def fetch(url, path="", method="GET", body=None, **headers):
    address = urlsplit(url)
    with closing(http.client.HTTPConnection(address.netloc, timeout=60)) as connection:
        connection.request(method, path if path.startswith("/") else address.path + path, body, headers)
        reply = connection.getresponse()
        return SimpleNamespace(status=reply.status, headers=reply.headers, text=reply.read().decode())


def test_only_its_own_page_with_the_token_gets_in(project, server):
    run = project.run('return await askUser("Which secret?");').run_id
    url, address = server.url, urlsplit(server.url)
    own, answer = f"http://{address.netloc}", json.dumps({"question": "q1", "answer": "x"})
    assert address.hostname == "127.0.0.1"
    refused = [
        *(fetch(url, path) for path in ("/", "/runs", f"/{'0' * 32}/runs", address.path[:-2] + "/", "/%C3%A9/")),
        *(fetch(url, "runs", Host=host) for host in ("example.com", "127.0.0.1.example.com", "localhost@example.com")),
        *(fetch(url, "runs", Origin=origin) for origin in ("http://example.com", "null", "http://127.0.0.1:1")),
        fetch(url, f"runs/{run}/answer", "POST", answer),
        fetch(url, f"runs/{run}/stop", "POST", Origin="http://example.com"),
        fetch(url, f"/runs/{run}/answer", "POST", answer, Origin=own),
    ]
    assert {reply.status for reply in refused} == {403}
    assert not [reply for reply in refused if run in reply.text or address.path[1:-1] in reply.text]
    assert fetch(url, f"runs/{run}/stop").status == 405
    assert fetch(url, "runs", Host="localhost:9000", Origin="http://localhost:9000").status == 200
    assert "Which secret?" in fetch(url, f"runs/{run}/page").text
    policy = fetch(url).headers["Content-Security-Policy"]
    assert all(part in policy for part in ("default-src 'none'", "script-src 'sha256-", "frame-ancestors 'none'"))


def test_a_document_is_never_served_as_a_page_and_bad_requests_say_why(project, server):
    project.write({"a.html": "<script>alert(1)</script>"})
    run = project.run('await artifact.file("..", "a.html");').run_id
    reply = fetch(server.url, f"runs/{run}/documents/1-..")
    assert reply.status == 200 and "<" not in reply.text
    assert (reply.headers["Content-Type"], reply.headers["X-Content-Type-Options"]) == ("application/json", "nosniff")
    assert "sandbox" in reply.headers["Content-Security-Policy"]
    for path, status, words in [
        ("runs/nothing/page", 404, "There is no run"),
        (f"runs/{run}/page?since=-1", 400, "revision"),
        (f"runs/{run}/calls/9", 404, "no call number 9"),
        (f"runs/{run}/documents/2-..", 404, "no version 2"),
        (f"runs/{run}/documents/1-other", 404, "no artifact"),
    ]:
        reply = fetch(server.url, path)
        assert reply.status == status and words in json.loads(reply.text)["problem"]
    origin = f"http://{urlsplit(server.url).netloc}"
    for body in (b"\xff", b"[]", b'{"question": 1, "answer": ""}'):
        assert fetch(server.url, f"runs/{run}/answer", "POST", body, Origin=origin).status == 400


def test_damaged_runs_are_listed_beside_sound_ones(project, server):
    garbled, muddled, sound = (project.run("return 1;").run_id for _ in range(3))
    assert len(json.loads(fetch(server.url, "runs").text)["runs"]) == 3
    archive = Archive(project.dir, project.home)
    archive.find(garbled).path.write_bytes(b"not a journal" * 100)
    with closing(sqlite3.connect(archive.find(muddled).path)) as journal, journal:
        journal.execute("""UPDATE events SET data = '{"other": 1}' WHERE type = 'ended'""")
    runs = json.loads(fetch(server.url, "runs").text)["runs"]
    listed = [(run["runId"], run["error"] and run["error"]["code"]) for run in runs]
    assert listed == [(sound, None), (muddled, "JournalDamaged"), (garbled, "JournalDamaged")]
    for run in (garbled, muddled, muddled):
        assert "is damaged" in json.loads(fetch(server.url, f"runs/{run}/page").text)["problem"]


def test_a_reply_holds_only_what_has_changed(project):
    with Reader(Archive(project.dir, project.home).find(project.run("return 1;").run_id)) as reader:
        view = RunView([Entry(1, 1.0, None, reader.header())])
    view.alive, page = True, Page(view)

    def happen(*events):
        for call, fact in events:
            view.apply(Entry(view.cursor + 1, 1.0, call, fact))
        page.update(view.cursor)
        return view.cursor

    def declared(**key):
        return None, Dashboard("t", "table", {"columns": [{"field": "k"}, {"field": "v"}], **key}, primary=False)

    def reported(k, v):
        return None, Report({"k": k, "v": v}, "t")

    calls = [(n, Made("ask", f"a{n}", {}, "ab" * 16, n)) for n in (1, 2)]
    logged = None, Log("one")
    first = happen(*calls, logged, declared(key="k"), reported("a", 1), reported("b", 1))
    second = happen((2, Began()), logged, reported("b", True))
    news = page.since(first)
    assert [(index, call["state"]) for index, call in news["calls"]["put"]] == [(1, "running")]
    assert news["logs"] == {"length": 2, "put": [(1, (1.0, "one"))]}
    assert news["rows"] == [("t", {"length": 2, "put": [(1, '["b",true]')]})]
    assert list(news["parts"]) == ["run"]
    happen(declared(key="v"), reported("c", 1), reported("b", 1), declared(key="none"), declared(key="k"))
    assert page.since(second)["rows"][0][1]["length"] == 3
    view.alive = False
    page.update(100)
    assert {call["state"] for _, call in page.since(99)["calls"]["put"]} == {"cancelled"}


def test_ui_prints_its_address_at_once_and_ends_on_ctrl_c(project):
    run = project.run("return 1;").run_id
    child = project.spawn("ui", "last", "--json")
    url = json.loads(child.stdout.readline())["url"]
    assert url.endswith(f"/#/{run}") and run in fetch(url, "runs").text
    child.send_signal(signal.SIGINT)
    stdout, stderr = child.communicate(timeout=60)
    assert (child.returncode, stdout) == (0, "") and "Traceback" not in stderr


def test_ui_explains_a_port_in_use(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in project.cli("ui", "--port", str(taken.getsockname()[1]), status=2).stderr


def test_export_writes_to_stdout_or_a_file(project):
    run = project.run('return "kept";').run_id
    assert project.json("export", "last", "-o", "a.html")["runId"] == run
    for page in (project.read("a.html"), project.cli("export", run).stdout):
        assert page.startswith("<!doctype html>") and '"kept"' in page and "Permission is hereby granted" in page
        assert "default-src 'none'" in page and "connect-src" not in page
    assert "Cannot write" in project.cli("export", run, "-o", "missing/a.html", status=2).stderr
