import os
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from cluster.rig import Cluster, inside
from cluster.rig_namespace import MARKER, routes

pytestmark = pytest.mark.cluster
needs_rig = pytest.mark.skipif(not inside(), reason="runs only under tests/cluster/rig.py")


def test_a_cluster_needs_the_namespaces(monkeypatch):
    monkeypatch.setenv(MARKER, "/tmp")
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    with pytest.raises(RuntimeError, match="network"):
        Cluster()


@needs_rig
def test_nodes_are_separate_machines_with_no_way_out(tmp_path):
    ray = pytest.importorskip("ray")
    (tmp_path / "secret").touch()
    hidden = Path(__file__).parents[1] / "clients"  # Inside the checkout, which a node does see.

    @ray.remote(num_cpus=1)
    class Probe:
        def node(self):
            return ray.get_runtime_context().get_node_id()

        def shell(self, command):
            return subprocess.run(command, shell=True, capture_output=True, text=True).stdout.strip()

        def sees(self, *paths):
            return [path for path in paths if os.path.exists(path)]

    with Cluster(workers=2, cpus=1, hide=[tmp_path, hidden]) as cluster:
        first, second = cluster.workers
        with ray.init(address=cluster.address):
            assert ray.get_runtime_context().get_node_id() == cluster.head.id
            probes = {ray.get(probe.node.remote()): probe for probe in [Probe.remote(), Probe.remote()]}
            assert probes.keys() == {first.id, second.id}
            one, other = probes[first.id], probes[second.id]

            ray.get(one.shell.remote("touch ~/mine"))
            assert (first.home / "mine").exists()
            private = [tmp_path / "secret", hidden / "loopback.py", first.home, "/tmp/home/mine"]
            assert ray.get(other.sees.remote(*private, cluster.head.ray_files, __file__)) == [__file__]

            assert not routes()
            assert ray.get(one.shell.remote("readlink /proc/self/ns/net")) == os.readlink("/proc/self/ns/net")
            assert ray.get(one.shell.remote("cat /etc/resolv.conf")) == ""

            command = psutil.Process(int(ray.get(one.shell.remote("sleep 600 >/dev/null 2>&1 & echo $!"))))
            first.kill()
            time.sleep(0.1)
            assert first.processes() == [command]
            first.kill(everything=True)
            assert first.processes() == []

            first.start()
            assert first.id not in probes
            assert first.id in [node["NodeID"] for node in ray.nodes() if node["Alive"]]
            assert (first.home / "mine").exists()
        running = [process for node in (cluster.head, first, second) for process in node.processes()]
    assert running and set(Cluster.processes()).isdisjoint(running)
