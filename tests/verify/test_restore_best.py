"""`restoreBest` covers the watched files that a check's commands wrote, as well as the worker's."""

import pytest

from verify.support import SCORE, asked, attempts, loop

RENDERED = f'verify.all(verify.command("render"), {SCORE % 1})'


@pytest.fixture(autouse=True)
def render(ff):
    ff.program("render", 'cp value picture; touch "log-$(cat value)"')


def logs(ff):
    return sorted(path.name for path in ff.dir.glob("log-*"))


@pytest.mark.parametrize(
    ("options", "picture", "left"),
    [
        ("restoreBest: true", "0.6", ["log-0.6"]),
        ('restoreBest: true, watch: ["value", "picture"]', "0.6", ["log-0.1", "log-0.3", "log-0.6"]),
        ('restoreBest: true, watch: ["value"]', "0.1", ["log-0.1", "log-0.3", "log-0.6"]),
        ("", "0.1", ["log-0.1", "log-0.3", "log-0.6"]),
    ],
)
def test_what_later_checks_wrote_is_put_back_if_watched(ff, options, picture, left):
    attempts(ff, "0.6", "0.3", "0.1")
    assert ff.run(loop(options, RENDERED)).result["best"]["attempt"] == 1
    assert (ff.read("picture"), logs(ff)) == (picture, left)


def test_an_ignored_file_that_is_watched_is_put_back(ff):
    ff.write({".gitignore": "picture\n"})
    attempts(ff, "0.6", "0.3", "0.1")
    ff.run(loop('restoreBest: true, watch: ["value", "picture"]', RENDERED))
    assert ff.read("picture") == "0.6"


def test_what_a_reused_check_wrote_is_put_back(ff):
    attempts(ff, "0.6", "0.3", "0.2", "0.1")
    first = ff.run(loop("", RENDERED))
    ff.amend(first, loop("maxAttempts: 4, restoreBest: true", RENDERED))
    assert (ff.read("value"), ff.read("picture"), asked(ff)) == ("0.6", "0.6", ["fix"] * 4)


def test_a_check_that_writes_does_not_hide_a_fixpoint(ff):
    ff.program("render", "echo again >> picture")
    attempts(ff, "0.6", "0.6", "0.6")
    assert ff.run(loop("", RENDERED)).result["stopReason"] == "fixpoint"
