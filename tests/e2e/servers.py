"""Real HDFS, S3 and YARN for any test, through ./dev cluster. conftest.py offers the fixtures.

def test_something(howdah, hdfs):          # or s3, with @needs_s3
    howdah("fs", "mkdir", hdfs / "name")   # the fixture has set howdah's variables

def test_a_fault(howdah, hdfs, proxy):
    store = hdfs.behind(proxy)
    outage = proxy.go_away()               # or proxy.inject(...); then outage.end()

def test_a_job(howdah, yarn):              # or yarn_kerberos
    howdah("run", "--on", "yarn", ...)     # the store is a fresh folder on the cluster's HDFS
    (application,) = yarn.applications()

def test_a_failover(howdah):               # or from a module's fixture, with own_cluster alone
    with own_cluster("yarn-ha", {"a.setting": 1}) as variables, Yarn(howdah, variables) as yarn:
        yarn.kill_daemon(yarn.active())
"""

import atexit
import contextlib
import dataclasses
import functools
import getpass
import json
import os
import shlex
import subprocess
import tempfile
import time
import urllib.request
import uuid
from operator import itemgetter
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlsplit

import psutil
import pytest
from proxy import Proxy
from support import ROOT, Howdah, assert_no_findings, wait_for

needs_s3 = pytest.mark.micromamba("S3")
PACKAGES_MISSING = 3  # the status of ./dev when only root could install them

started_here = contextlib.ExitStack()
atexit.register(started_here.close)


def dev_cluster(*args, env=None, check=True, wrapper=()):
    command = [*wrapper, ROOT / "dev", "cluster", *args]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    if result.returncode == PACKAGES_MISSING:
        pytest.skip(
            f"the tests on {args[-1]}, which need: {result.stderr.splitlines()[-1].strip()}"
        )
    assert not check or result.returncode == 0, result.stderr
    return result.stdout


def variables_in(exports):
    return dict(shlex.split(line)[1].split("=", 1) for line in exports.splitlines())


@contextlib.contextmanager
def own_cluster(name, settings=None, version="", wrapper=()):
    """The variables of a cluster that no other test uses, with these settings of Hadoop's.

    The wrapper's words go before the command that starts it. They may make /tmp unfit for it.
    """
    parent = os.environ["HOWDAH_DEV_CACHE"] if wrapper else None
    with tempfile.TemporaryDirectory(prefix="howdah-cluster-", dir=parent) as folder:
        env = os.environ | {"HOWDAH_DEV_CLUSTERS": folder}
        env |= {"HOWDAH_DEV_SETTINGS": json.dumps(settings)} if settings else {}
        env |= {"HOWDAH_DEV_HADOOP": version} if version else {}
        try:
            dev_cluster("up", name, env=env, wrapper=wrapper)
            yield variables_in(dev_cluster("env", name, env=env))
        finally:
            dev_cluster("down", name, env=env)


@functools.cache
def cluster(name):
    """Its variables. One that is not up already is started for this process, and ends with it,
    unless HOWDAH_DEV_KEEP names it."""
    if name in os.environ.get("HOWDAH_DEV_KEEP", "").split():
        dev_cluster("up", name)
    if exports := dev_cluster("env", name, check=False):
        return variables_in(exports)
    return started_here.enter_context(own_cluster(name))


def hadoop(name, *args, env=None):
    """Runs a class of Hadoop's own, given without "org.apache.hadoop.", on the cluster."""
    return run_class(cluster(name) | (env or {}), *args)


def run_class(variables, name, *args):
    env = os.environ | {"LC_ALL": "C.UTF-8"} | variables
    command = [env["HOWDAH_TEST_HADOOP"], f"org.apache.hadoop.{name}", *args]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@functools.cache
def aws_client(service="s3"):
    """AWS's own client, to compare with. Given its keys and address, it looks for no others."""
    import botocore.config
    import botocore.session

    env = cluster("s3")
    return botocore.session.Session().create_client(
        service,
        config=botocore.config.Config(proxies={}),
        region_name=env["AWS_REGION"],
        endpoint_url=env["AWS_ENDPOINT_URL"],
        aws_access_key_id=env["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=env["AWS_SECRET_ACCESS_KEY"],
    )


@dataclasses.dataclass
class Place:
    """A directory of the test's own, which does not exist yet. `place / name` is a URL in it."""

    howdah: Howdah
    root: str  # such as "hdfs://" or "s3://bucket"
    path: str = dataclasses.field(default_factory=lambda: f"/test-{uuid.uuid4().hex[:12]}")

    def __str__(self):
        return self.root + self.path

    def __truediv__(self, name):
        return f"{self}/{name}"

    def at(self, root):
        """The same directory, reached another way."""
        return dataclasses.replace(self, root=root)

    def under(self, folder):
        """A directory of the same name inside that one."""
        return dataclasses.replace(self, path=folder + self.path)

    def behind(self, proxy):
        """The same directory through the fault proxy. For S3 that changes howdah's variables."""
        env = self.howdah.env
        if not self.root.startswith("s3"):
            namenode = urlsplit(env["HOWDAH_TEST_WEBHDFS"]).netloc
            return self.at(f"webhdfs://{proxy.address_for(namenode)}")
        server = urlsplit(cluster("s3")["AWS_ENDPOINT_URL"]).netloc
        env["AWS_ENDPOINT_URL"] = f"http://{proxy.address_for(server)}"
        return self


def place_on(howdah, name):
    """Points the program at a cluster."""
    howdah.env |= cluster(name)
    if name != "s3":
        return Place(howdah, "hdfs://")
    # The developer's own AWS files must play no part, and no proxy of theirs either.
    for variable in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        howdah.env[variable] = str(howdah.cwd.parent / variable)
    howdah.env |= {"no_proxy": "*", "HOWDAH_AWS_METADATA": ""}
    roles = ("AWS_CONTAINER_", "AWS_ROLE_", "AWS_WEB_IDENTITY_", "AWS_ENDPOINT_URL_")
    howdah.env = {name: value for name, value in howdah.env.items() if not name.startswith(roles)}
    return Place(howdah, howdah.env["HOWDAH_TEST_S3"])


class Yarn:
    """Points the program at a YARN cluster, and asks the ResourceManager what became of it.

    Queue "default" grants up to 8 GiB, 8 cores and 4 GPUs a container; "small" has 4 GiB and 4
    cores in all, and grants up to 2 GiB. node2 has the label "fast", so it gets a container only
    if that asks for the label or cannot go to node1. With "yarn.node-labels.enabled" false, on a
    cluster of the test's own, the two are alike.
    """

    NODES: ClassVar = {"node1": "127.0.0.2", "node2": "127.0.0.3"}
    UNFINISHED = ("NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING")

    def __init__(self, howdah, variables):
        self.howdah, self.variables = howdah, variables
        self.folder = Path(variables["HOWDAH_TEST_CLUSTER"])
        self.user = "tester" if "KRB5_CONFIG" in variables else getpass.getuser()
        self.store = Place(howdah, "hdfs://")
        self.began_ms = int(time.time() * 1000)
        webs = variables["HOWDAH_TEST_YARN"].split(",")
        self.webs = dict(zip(["rm1", "rm2"] if webs[1:] else ["rm"], webs, strict=True))
        howdah.env |= variables | {"HOWDAH_STORE": str(self.store)}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        applications = [report["id"] for report in self.applications()]
        for application in applications:
            self.kill(application)
        findings = [
            path.read_text()
            for application in applications
            for path in self.folder.glob(f"sanitizer/*{application.removeprefix('application')}_*")
        ]
        # Each store may hold an environment of gigabytes.
        self.howdah("fs", "rm", "-r", self.store, env=self.variables, status=None)
        assert_no_findings(findings)

    def ask(self, manager, path, body=None, method=None):
        request = urllib.request.Request(
            f"{self.webs[manager]}/ws/v1/cluster/{path}{'&' if '?' in path else '?'}"
            f"user.name={self.user}",
            None if body is None else json.dumps(body).encode(),
            {"Content-Type": "application/json", "Accept": "application/json"},
            method=method,
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=60) as reply:
            return json.loads(reply.read() or "null")

    def active(self):
        """The name of the ResourceManager that is in charge, once one is."""

        def leads(manager):
            with contextlib.suppress(OSError):
                return self.ask(manager, "info")["clusterInfo"]["haState"] == "ACTIVE"

        return wait_for(lambda: next(filter(leads, self.webs), None), 90)

    def rest(self, path, body=None, method=None):
        """A call of the ResourceManager's REST API, below /ws/v1/cluster/."""
        return self.ask(self.active(), path, body, method)

    def applications(self):
        """The reports of those that belong to a run in the store, oldest first."""
        env = self.variables | {"HOWDAH_STORE": self.store}
        listing = self.howdah("fs", "ls", self.store / "runs", env=env, status=None).stdout
        runs = [line.split()[-1].rstrip("/").lower() for line in listing.splitlines()]
        reports = (self.rest(f"apps?startedTimeBegin={self.began_ms}")["apps"] or {}).get("app", [])
        ours = [r for r in reports if any(run in json.dumps(r).lower() for run in runs)]
        return sorted(ours, key=lambda report: report["startedTime"])

    def report(self, application):
        """Among its keys: state, finalStatus, diagnostics, progress, queue, applicationTags."""
        return self.rest(f"apps/{application}")["app"]

    def attempts(self, application):
        return self.rest(f"apps/{application}/appattempts")["appAttempts"]["appAttempt"]

    def containers(self, application):
        """The live ones, oldest first: containerId, nodeId, allocatedMB, allocatedVCores..."""
        attempt = self.attempts(application)[-1]["appAttemptId"]
        reply = self.rest(f"apps/{application}/appattempts/{attempt}/containers") or {}
        found = reply.get("container", [])
        return sorted(found if isinstance(found, list) else [found], key=itemgetter("containerId"))

    def processes(self, container):
        """Those that have the container's variables: its shell, and Howdah's own."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("CONTAINER_ID") == container:
                    found.append(process)
        return found

    def kill(self, application):
        def ended():
            reply = self.rest(f"apps/{application}/state", {"state": "KILLED"}, "PUT")
            return reply["state"] not in self.UNFINISHED

        wait_for(ended, 60)

    def command(self, *args):
        """Hadoop's `yarn logs ...` or `yarn application ...`."""
        if args[0] == "logs":
            return run_class(self.variables, "yarn.client.cli.LogsCLI", *args[1:])
        return run_class(self.variables, "yarn.client.cli.ApplicationCLI", *args)

    def daemon(self, verb, name):
        env = os.environ | {"HOWDAH_DEV_CLUSTERS": str(self.folder.parent)}
        dev_cluster(verb, self.folder.name, name, env=env)

    def kill_daemon(self, name):
        """Only on a cluster of the test's own. A NodeManager's containers go on running."""
        self.daemon("kill", name)

    def start_daemon(self, name):
        self.daemon("start", name)


@pytest.fixture
def yarn(howdah):
    with Yarn(howdah, cluster("yarn")) as pointed:
        yield pointed


@pytest.fixture
def yarn_kerberos(howdah):
    with Yarn(howdah, cluster("yarn-kerberos")) as pointed:
        yield pointed


@pytest.fixture
def hdfs(howdah):
    return place_on(howdah, "hdfs")


@pytest.fixture
def s3(howdah):
    return place_on(howdah, "s3")


@pytest.fixture
def proxy():
    faults = Proxy()
    yield faults
    faults.close()
