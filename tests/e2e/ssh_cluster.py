"""Real sshds for any test, through ./dev cluster. conftest.py offers the fixture.

@pytest.mark.root("ssh")
def test_a_job(howdah, ssh):
    howdah("run", "--on", "ssh", "--hosts", "node1,node2", ...)   # no host can see the store
"""

import contextlib
import ctypes
import json
import os
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest
from servers import cluster, dev_cluster
from support import assert_no_findings


class Ssh:
    """node1 to node3, which cannot connect to this machine, and `head`, which has its network."""

    def __init__(self, howdah, variables):
        self.howdah = howdah
        self.hostfile = variables["HOWDAH_TEST_HOSTFILE"]
        self.folder = Path(self.hostfile).parent
        self.hidden = tempfile.TemporaryDirectory(prefix="howdah-test-", dir="/var/tmp")
        howdah.store = Path(self.hidden.name) / "store"
        howdah.env |= variables | {
            "HOWDAH_STORE": str(howdah.store),
            "PATH": f"{variables['HOWDAH_TEST_SSH']}:{howdah.env['PATH']}",
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.howdah.finish()
        self.hidden.cleanup()
        reports = {path: path.read_text() for path in self.folder.glob("*/sanitizer/*")}
        for path in reports:
            path.unlink(missing_ok=True)
        assert_no_findings(reports.values())

    def run(self, host, command):
        words = ["ssh", "-n", host, command]
        return subprocess.check_output(words, env=self.howdah.env, text=True)

    @contextlib.contextmanager
    def on_bridge(self):
        """Moves this thread, and what it starts, to the network that the hosts are on."""

        def enter(network):
            assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0

        pid = json.loads((self.folder / "state.json").read_text())["daemons"]["bridge"][0]
        with open("/proc/thread-self/ns/net") as own, open(f"/proc/{pid}/ns/net") as bridge:
            enter(bridge)
            try:
                yield
            finally:
                enter(own)

    def set_link(self, host, state):
        """Only on a cluster of the test's own. Packets are lost while it is "down"."""
        with self.on_bridge():
            subprocess.run(["ip", "link", "set", host, state], check=True)

    def sessions(self, host):
        """This test's ssh processes for the host."""
        found = []
        for process in self.howdah.processes("ssh"):
            with contextlib.suppress(psutil.Error):
                if host in process.cmdline():
                    found.append(process)
        return found

    def daemon(self, verb, host):
        """`kill` or `start` a host, on a cluster of the test's own. All its processes end."""
        env = os.environ | {"HOWDAH_DEV_CLUSTERS": str(self.folder.parent)}
        dev_cluster(verb, self.folder.name, host, env=env)


@pytest.fixture
def ssh(howdah):
    with Ssh(howdah, cluster("ssh")) as pointed:
        yield pointed
