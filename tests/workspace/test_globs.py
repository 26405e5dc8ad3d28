from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold.contract.globs import covers


@pytest.mark.parametrize(
    ("pattern", "anywhere", "yes", "no"),
    [
        ("*.md", False, ["a.md", ".md", "a\nb.md"], ["d/a.md", "a.md\n", "A.MD"]),
        ("**/*.md", False, ["a.md", ".d/e/a.md"], ["a.mdx", "a.md/b"]),
        ("./src/**", False, ["src/a", "src/b/c"], ["src", "x/src/a"]),
        ("src/", False, ["src/b/c"], ["srcs/a"]),
        ("{src,lib/{a,b}}/*.ts", False, ["src/x.ts", "lib/b/x.ts"], ["lib/x.ts"]),
        ("a[!b][0-9]?", False, ["ac1x"], ["ab1x", "a/1x", "ac1/"]),
        ("app/[id]/*", False, ["app/[id]/p", "app/i/p"], ["app/id/p"]),
        (r"\*{a,[", False, ["*{a,["], ["x{a,["]),
        ("[z-a]", False, [], ["a", "z"]),
        ("*.md", True, ["a.md", "d/a.md"], ["a.md/b"]),
        ("./*.md", True, ["a.md"], ["d/a.md"]),
        ("src", True, ["src", "src/a", "x/src/a"], ["srcs/a"]),
        ("!*.md", True, ["a.ts"], ["d/a.md"]),
        (None, False, ["d/a"], []),
    ],
)
def test_what_a_glob_covers(pattern, anywhere, yes, no):
    assert [path for path in yes + no if covers(pattern, path, anywhere=anywhere)] == yes


def test_many_wildcards_stay_tractable():
    assert not covers("*a" * 60 + "b", "a" * 250)
    assert not covers("**/a/" * 40 + "b", "a/" * 200 + "c")
    assert covers("{a,b}" * 60, "anything")


def slowly(globs, names):
    if not globs or not names:
        return not globs and not names
    if globs[0] == "**":
        return len(globs) == 1 or any(slowly(globs[1:], names[skip:]) for skip in range(len(names)))
    return fnmatchcase(names[0], globs[0]) and slowly(globs[1:], names[1:])


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(
    st.lists(st.just("**") | st.text("ab*?", min_size=1, max_size=4), min_size=1, max_size=4),
    st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=4),
)
def test_it_agrees_with_an_exhaustive_matcher(globs, names):
    assert covers("/".join(globs), "/".join(names)) == slowly(globs, names)
