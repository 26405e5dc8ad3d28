import pytest

from cluster.rig import Cluster, inside
from cluster.rig_namespace import make_home

TOKEN = "a-token-for-tests"
NODE_ENV = {"ON_NODE": "yes", "ANTHROPIC_API_KEY": "a-key-left-on-the-node", "OPENAI_API_KEY": "another"}


def start(tmp_path_factory, **options):
    if not inside():
        pytest.skip("runs only under tests/cluster/rig.py")
    return Cluster(hide=[tmp_path_factory.getbasetemp()], env=NODE_ENV, token=TOKEN, **options)


def join(project, cluster, monkeypatch):
    """A repository with one commit, whose user has the cluster's token."""
    make_home(project.base / "home")
    project.env |= cluster.env
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    project.commit({"a.txt": "1\n2\n3\n", "b.txt": "b\n", ".gitignore": "deps/\nnode_modules/\n__pycache__/\n*.log\n"})
    return project


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start(tmp_path_factory) as started:
        yield started


@pytest.fixture
def ff(project, cluster, monkeypatch):
    for worker in cluster.workers:
        if not worker.pids:
            worker.start()
        for mark in worker.files.glob("mark-*"):
            mark.unlink()
    return join(project, cluster, monkeypatch)
