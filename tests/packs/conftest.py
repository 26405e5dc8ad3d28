import pytest

from fanfold.testing import tool
from packs.support import FILES
from project import Project


@pytest.fixture
def here(project):
    project.commit(FILES)
    project.agents.on("", lambda text: f"re {text}")
    project.agents.on("write it", tool("write", path="a.txt", content="a"), "wrote a")
    project.agents.on("draft it", tool("write", path="b.txt", content="b"), "drafted")
    return project


@pytest.fixture
def there(project, tmp_path_factory):
    """Another machine, with an empty workspace and the same model."""
    other = Project(tmp_path_factory.mktemp("there").resolve())
    other.agents, other.env["PATH"] = project.agents, project.env["PATH"]
    yield other
    other.close()
