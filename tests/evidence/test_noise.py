"""What counts as a difference between outputs."""

import pytest

from fanfold.evidence.noise import in_path_order, weigh

JEST = "ok a{}\nok b{}\nok c{}\nok d{}"


def found(record, todays, controls):
    weighing = weigh(record.split("\n"), *([text.split("\n") for text in side] for side in (todays, controls)))
    return "effect" if weighing.effect else "foreign" if weighing.foreign else "same"


@pytest.mark.parametrize(
    ("record", "todays", "controls", "expected"),
    [
        ("3 passed in 0.02s", ["3 passed in 0.03s"], ["3 passed in 0.04s"], "same"),
        ("3 passed in 0.02s", ["3 passed in 0.03s", "3 passed in 0.02s"], ["3 passed in 0.02s"], "same"),
        ("3 passed in 0.02s", ["4 passed in 0.03s", "4 passed in 0.05s"], ["3 passed in 0.04s"], "effect"),
        ("== 3 in 9.9s ==", ["= 3 in 10.1s ="], ["== 3 in 9.7s =="], "same"),
        ("timeout = 30s\nin 1ms", ["timeout = 60s\nin 2ms"] * 4, ["timeout = 30s\nin 3ms"] * 3, "effect"),
        ("10:01 timeout = 30s", ["11:02 timeout = 60s"] * 4, ["11:03 timeout = 30s"] * 3, "effect"),
        ("/tmp/abc\n1", ["/tmp/def\n1", "/tmp/xyz\n1"], ["/tmp/ghi\n1"], "same"),
        ("111\n1", ["333\n2", "444\n2"], ["222\n1"], "effect"),
        ("5 passed", ["4 passed"] * 2, ["3 passed"], "effect"),
        ("a\nb", ["b\na"] * 4, ["a\nb"] * 3, "effect"),
        ("a\nb", ["b\na", "a\nb"], ["a\nb"], "same"),
        ("if x:\n  y", ["if x:\ny"] * 2, ["if x:\n  y"], "effect"),
        ("a\n\nb", ["a\nb"] * 2, ["a\n\nb"], "effect"),
        ("version 1", ["version 2"], ["version 2"], "foreign"),
        ("Jan  5 10:00 a", ["Feb 17 09:30 a"], ["Feb 17 09:30 a"], "same"),
        (
            JEST.format(" (1 ms)", "", " (2 ms)", ""),
            [JEST.format("", " (1 ms)", " (5 ms)", " (1 ms)"), JEST.format(" (1 ms)", "", "", " (1 ms)")],
            [JEST.format(" (1 ms)", "", " (2 ms)", "")],
            "same",
        ),
    ],
)
def test_what_varies_by_itself_is_noise_and_nothing_else(record, todays, controls, expected):
    assert found(record, todays, controls) == expected


def test_hits_are_sorted_by_file_and_keep_their_order_within_one():
    lines = ["b:2:x", "a:9:x", "b:1:x", "total", "key: 1", "a"]
    assert in_path_order(lines, {"a", "b"}.__contains__) == ["a:9:x", "b:2:x", "b:1:x", "total", "key: 1", "a"]
