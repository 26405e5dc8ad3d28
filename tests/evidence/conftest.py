import pytest

from fanfold.workspace import confinement, enclosure
from fanfold.workspace.rehearsing import system_calls

CAN_SEAL = system_calls.is_known() and "truncation" in confinement.holds()


@pytest.fixture
def ff(project):
    """A repository with one commit, on a system that can seal a command in."""
    if not CAN_SEAL:
        pytest.skip("this system cannot seal a command in")
    project.commit({"README.md": "hello\n", "src/a.txt": "one\ntwo\nthree\n", ".gitignore": "dist/\n__pycache__\n"})
    project.agents.on("", lambda text: f"re {text}")
    return project


@pytest.fixture(params=["overlay", "real copy"])
def either_way(request, ff, monkeypatch):
    if request.param == "real copy":
        monkeypatch.setenv("FANFOLD_NAMESPACES", "0")
    elif not enclosure.has_namespaces():
        pytest.skip("this kernel gives no namespaces")
    return request.param
