"""Real HDFS and S3 for any test, through ./dev cluster. conftest.py offers the fixtures.

def test_something(howdah, hdfs):          # or s3, with @needs_s3
    howdah("fs", "mkdir", hdfs / "name")   # the fixture has set howdah's variables

def test_a_fault(howdah, hdfs, proxy):
    store = hdfs.behind(proxy)
    outage = proxy.go_away()               # or proxy.inject(...); then outage.end()
"""

import atexit
import dataclasses
import functools
import os
import shlex
import shutil
import subprocess
import tempfile
import uuid
from urllib.parse import urlsplit

import pytest
from proxy import Proxy
from support import ROOT, Howdah

needs_s3 = pytest.mark.micromamba("S3")


def dev_cluster(*args, env=None, check=True):
    command = [ROOT / "dev", "cluster", *args]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stderr
    return result.stdout


@functools.cache
def cluster(name):
    """Its variables. One that is not up already is started for this process, and ends with it."""
    if not (exports := dev_cluster("env", name, check=False)):
        folder = tempfile.mkdtemp(prefix="howdah-cluster-")
        env = os.environ | {"HOWDAH_DEV_CLUSTERS": folder}
        atexit.register(shutil.rmtree, folder)
        atexit.register(dev_cluster, "down", env=env)
        dev_cluster("up", name, env=env)
        exports = dev_cluster("env", name, env=env)
    return dict(shlex.split(line)[1].split("=", 1) for line in exports.splitlines())


def hadoop(name, *args, env=None):
    """Runs a class of Hadoop's own, given without "org.apache.hadoop.", on the cluster."""
    variables = os.environ | cluster(name) | {"LC_ALL": "C.UTF-8"} | (env or {})
    command = [variables["HOWDAH_TEST_HADOOP"], f"org.apache.hadoop.{args[0]}", *args[1:]]
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@functools.cache
def aws_client(service="s3"):
    """AWS's own client, as a witness. Given its keys and address, it looks for no others."""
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
    return Place(howdah, howdah.env["HOWDAH_TEST_S3"])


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
