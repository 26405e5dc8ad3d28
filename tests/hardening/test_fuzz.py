"""What fanfold parses itself takes any input: headers, the sandbox's frames and the checker's replies."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold.compiler import bind_arguments, decode, read_header, with_header
from fanfold.compiler.checker_replies import GaveUp, read_reply
from fanfold.contract.errors import Refused, ScriptFault
from fanfold.contract.kinds import KINDS
from fanfold.contract.program import Argument, Header
from fanfold.contract.shapes import sift
from fanfold.sandbox.frames import Frames
from hardening.support import FULL_SIZE

seeded = settings(max_examples=5000 if FULL_SIZE else 150, derandomize=True, database=None, deadline=None)
WORDS = ["n", "code", "text", "path", "args", "tail", "output", "env", "check", "name", "diagnostics", "failure"]
scalars = st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    scalars | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=6,
)
YAML = [
    *("description: ", "args:", "\n  a:", "\n    type: ", "\n    default: ", "\n    required: ", "number", "json"),
    *("\n", "\n  ", "\t", "\xa0", "\x85", "\u2028", "\ufeff", "😀", "\x1b", "---", "...", "%YAML 9", "*/", "#", "? "),
    *("&a ", "*a", "<<: ", "!!int ", "! ", "|", ">-", "- ", ": ", ", ", "{", "}", "[", "]", "'", '"', "\\", "\\ud800"),
    *("\\U99999999", "1e999", ".nan", "0x1F", "0o9", "-", "9" * 5000, "null", "true", "1"),
]


@seeded
@given(st.sampled_from(["", "args:\n  a:\n    default: "]), st.lists(st.sampled_from(YAML), max_size=12))
def test_any_header_is_read_or_explained(opening, pieces):
    source = f"/* workflow\n{opening}{''.join(pieces)}\n*/\nreturn 1;"
    header, diagnostics = read_header(source)
    assert all(d.code == 9020 and 1 <= d.line <= source.count("\n") + 1 and d.column >= 1 for d in diagnostics)
    if not diagnostics:
        with suppress(Refused):
            json.dumps(bind_arguments(header, {}), allow_nan=False)


@seeded
@given(st.text(), st.text(min_size=1, max_size=20), values)
def test_any_header_that_is_written_reads_back(text, name, default):
    header = Header(text, "", {name: Argument("json", text, False, default)})
    assert read_header(with_header("return 1;", header)) == (header, [])


@seeded
@given(st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"\xff\xfe\0\0"]), st.binary(max_size=24))
def test_any_bytes_are_text_or_refused(mark, data):
    try:
        assert b"\r" not in decode(mark + data).encode()
    except Refused as refusal:
        assert refusal.code == "NotText"


@st.composite
def damaged(draw, whole):
    data = json.dumps(draw(whole)).encode()
    start = draw(st.integers(0, len(data)))
    return data[:start] + draw(st.binary(max_size=2)) + data[start + draw(st.integers(0, 2)) :]


bodies = st.dictionaries(st.sampled_from(WORDS), values, max_size=4)
messages = st.tuples(st.just("call"), bodies, st.none() | st.integers(), st.sampled_from(list(KINDS)), st.none())


@seeded
@given(st.lists(messages, max_size=3), st.integers(1, 40))
def test_frames_are_the_same_however_they_are_cut(sent, step):
    stream, frames = b"".join(json.dumps(each).encode() + b"\n\n" for each in sent), Frames(1 << 20)
    lines = [line for at in range(0, len(stream), step) for line in frames.split(stream[at : at + step])]
    assert list(map(frames.parse, lines)) == [each for message in sent for each in (message, None)]


@seeded
@given(damaged(messages | values))
def test_a_damaged_frame_is_a_message_or_the_scripts_fault(data):
    frames = Frames(1 << 20)
    with suppress(ScriptFault):
        for message in filter(None, map(frames.parse, frames.split(data + b"\n"))):
            assert isinstance(message.body, dict)
            for shapes in (kind.shapes for kind in KINDS.values()):
                with suppress(ValueError):
                    assert sift(message.body, shapes).keys() <= shapes.keys()


PROBLEM = {"code": 1, "severity": "error", "line": 1, "column": 1, "message": "m"}
problems = st.builds(lambda key, value: {**PROBLEM, key: value}, st.sampled_from(list(PROBLEM)), values)
replies = st.fixed_dictionaries({"diagnostics": st.lists(problems, max_size=2)}, optional={"program": values})


@seeded
@given(damaged(replies | values) | (replies | bodies).map(lambda reply: json.dumps(reply).encode()))
def test_a_damaged_reply_is_sound_or_given_up_on(data):
    with suppress(GaveUp):
        found = read_reply(data).diagnostics
        assert found and all(type(d.line) is type(d.column) is int and isinstance(d.message, str) for d in found)


@pytest.mark.parametrize("data", [b'{"failure": ""}', b"", b"[" * 100_000, b'{"diagnostics": []}'], ids=len)
def test_a_reply_with_no_verdict_is_given_up_on(data):
    with pytest.raises(GaveUp, match="checker"):
        read_reply(data)
