"""Real Kubernetes for any test. conftest.py offers the fixture.

pytestmark = KUBERNETES_MARKS

def test_a_job(howdah, kubernetes):
    howdah("run", "--on", "kubernetes", ...)   # as "tester", with the image and a store on MinIO
    (pod,) = kubernetes.pods("worker")
"""

import contextlib
import json
import os
import subprocess
import uuid
from pathlib import Path

import pytest
from servers import Place, cluster
from support import assert_no_findings, wait_for

KUBERNETES_MARKS = [pytest.mark.root("Kubernetes"), pytest.mark.micromamba("Kubernetes")]
KINDS = "jobs,pods,secrets,configmaps"


class Kubernetes:
    """node1 has the label speed=slow, and node2 speed=fast. The claim "data" is `claim` here.

    The test's settings name the image, and a template that mounts `shared` at /shared.
    """

    def __init__(self, howdah, variables):
        self.howdah, self.variables = howdah, variables
        self.folder = Path(variables["KUBECONFIG"]).parent
        self.claim = self.folder / "claim"
        self.store = Place(howdah, variables["HOWDAH_TEST_S3"])
        self.shared = self.claim / uuid.uuid4().hex[:12]
        self.shared.mkdir()
        self.shared.chmod(0o777)
        self.added, self.forwarded, self.namespace = [], [], "training"
        self.template, settings = (howdah.cwd.parent / name for name in ("pod", "settings.json"))
        sanitizers = [
            {"name": f"{name.upper()}_OPTIONS", "value": f"log_path=/shared/{name}"}
            for name in ("asan", "ubsan")
        ]
        pod = {"containers": [{"env": sanitizers, "volumeMounts": []}], "volumes": []}
        self.template.write_text(json.dumps(pod))
        self.mount("data", "/shared", subPath=self.shared.name)
        image = variables["HOWDAH_TEST_IMAGE"]
        settings.write_text(json.dumps({"image": image, "pod-template": str(self.template)}))
        howdah.env |= variables | {"HOWDAH_STORE": str(self.store), "HOWDAH_CONFIG": str(settings)}
        # The developer's own AWS files must play no part, and no proxy of theirs either.
        howdah.env |= {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
        howdah.env |= {"no_proxy": "*", "HOWDAH_AWS_METADATA": ""}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if selector := self.selector():
            self.kubectl("delete", "jobs,pods", "-l", selector, "--wait=false", "--now")
        if self.added:
            self.kubectl("delete", *reversed(self.added), "--wait=false")
        for path in self.forwarded:
            path.unlink(missing_ok=True)
        self.howdah("fs", "rm", "-r", self.store, env=self.variables, status=None)
        assert_no_findings(path.read_text() for path in self.shared.glob("*san.*"))

    def kubectl(self, *words, user="admin", input=None):
        config = ["--kubeconfig", self.folder / f"{user}.yaml", "--namespace", self.namespace]
        cache = ["--cache-dir", self.folder / "kubectl"]
        command = [self.variables["HOWDAH_TEST_KUBECTL"], *config, *cache, *words]
        env = {"no_proxy": "*"}
        done = subprocess.run(command, input=input, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def add(self, version, kind, name, **members):
        """Creates an object as the administrator, until the test ends."""
        made = {"apiVersion": version, "kind": kind, "metadata": {"name": name}} | members
        self.added.append(self.kubectl("create", "-f-", "-oname", input=json.dumps(made)).strip())

    def mount(self, claim, path, **more):
        pod = json.loads(self.template.read_text())
        pod["volumes"].append({"name": claim, "persistentVolumeClaim": {"claimName": claim}})
        pod["containers"][0]["volumeMounts"].append({"name": claim, "mountPath": path, **more})
        self.template.write_text(json.dumps(pod))

    def add_claim(self, folder):
        """Returns the name of a new claim that holds a folder of this machine."""
        name, size = f"claim-{self.shared.name}", {"storage": "1Gi"}
        both = {"accessModes": ["ReadWriteMany"], "storageClassName": name}
        volume = {"capacity": size, "hostPath": {"path": str(folder)}}
        self.add("v1", "PersistentVolume", name, spec=both | volume)
        self.add("v1", "PersistentVolumeClaim", name, spec=both | {"resources": {"requests": size}})
        return name

    def share(self, folder):
        """For tests that hold a task at a gate, as they can where nodes share our files."""
        folder.chmod(0o777)
        self.mount(self.add_claim(folder), str(folder))

    def forward(self, port):
        """New pods then find this port of our loopback on theirs."""
        self.forwarded.append(self.folder / "forwarded" / str(port))
        self.forwarded[-1].touch()

    def own_namespace(self):
        """Moves to a new one, in which the user also may edit. It has no claim."""
        self.namespace = f"test-{self.shared.name}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.add("v1", "Namespace", "", metadata={"name": self.namespace, "labels": labels})
        self.kubectl("create", "rolebinding", "tester", "--clusterrole=edit", "--user=tester")
        wait_for(lambda: self.kubectl("get", "serviceaccounts", "-oname"))
        settings = {"image": self.variables["HOWDAH_TEST_IMAGE"], "namespace": self.namespace}
        Path(self.howdah.env["HOWDAH_CONFIG"]).write_text(json.dumps(settings))

    def selector(self):
        listing = self.howdah("fs", "ls", self.store / "runs", env=self.variables, status=None)
        runs = [line.split()[-1].rstrip("/") for line in listing.stdout.splitlines()]
        return f"howdah/run in ({','.join(runs)})" if runs else ""

    def objects(self, kinds=KINDS, labels=""):
        """Those of the runs in the store."""
        selector = self.selector() + labels
        return json.loads(self.kubectl("get", kinds, "-l", selector, "-ojson"))["items"]

    def pods(self, role):
        """The names of those that run and are not ending, in the order of their indexes."""
        return sorted(
            pod["metadata"]["name"]
            for pod in self.objects("pods", f",howdah/role={role}")
            if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        )

    def evict(self, pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        path = f"/api/v1/namespaces/{self.namespace}/pods/{pod}/eviction"
        self.kubectl("create", "--raw", path, "-f-", input=json.dumps(eviction))

    @contextlib.contextmanager
    def cut_off(self, node):
        """Only on a cluster of the test's own."""
        pid = json.loads((self.folder / "state.json").read_text())["daemons"]["kubernetes"][0]
        link = ["nsenter", f"--net=/proc/{pid}/ns/net", "ip", "link", "set", node]
        subprocess.run([*link, "down"], check=True)
        try:
            yield
        finally:
            subprocess.run([*link, "up"], check=True)


@pytest.fixture
def kubernetes(howdah):
    with Kubernetes(howdah, cluster("kubernetes")) as pointed:
        yield pointed
