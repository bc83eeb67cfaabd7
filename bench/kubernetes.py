"""Starting tasks on Kubernetes, beside a bare indexed Job and beside rebuilding an image.

./dev bench kubernetes [start|change|restart] [--rounds N]
"""

import argparse
import concurrent.futures
import contextlib
import gzip
import json
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import (
    HOWDAH,
    ROOT,
    cluster,
    medians,
    print_machine,
    print_table,
    tools,
    verdict,
    wait_for,
)

sys.path.append(str(ROOT / "scripts/cluster"))
import kubernetes_image
from kubernetes_relay import enter_network

COUNT = 4
PATIENCE_SECONDS = 300
NOW = ["date", "+%s.%N"]
PACKAGE = "joblib"
REGISTRY = "10.77.0.1:5000"  # which the nodes know as localhost:5000
RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 1000,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"


class Stage:
    """Each task's first line is the time, and a start lasts until the last of those."""

    def __init__(self, env: dict[str, str], folder: Path) -> None:
        own = {"HOWDAH_STORE": f"{env['HOWDAH_TEST_S3']}/bench", "HOWDAH_CONFIG": "/dev/null"}
        own |= {"HOWDAH_CACHE": str(folder / "cache"), "XDG_STATE_HOME": str(folder / "state")}
        self.env, self.folder, self.image = env | own, folder, env["HOWDAH_TEST_IMAGE"]
        self.cluster = Path(env["KUBECONFIG"]).parent
        (folder / "project").mkdir()

    def call(self, *words: str | Path, given: str | None = None) -> str:
        done = subprocess.run(
            words,
            env=self.env,
            cwd=self.folder / "project",
            input=given,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    def kubectl(self, *words: str, given: str | None = None) -> str:
        cache = f"--cache-dir={self.folder}/kubectl"
        return self.call(self.env["HOWDAH_TEST_KUBECTL"], cache, *words, given=given)

    def seconds_to(self, lines: str, start: float) -> float:
        times = [float(line.split()[-1]) for line in lines.splitlines()]
        assert len(times) == COUNT, lines
        wait_for(lambda: not self.kubectl("get", "pods", "-oname"), 0.5, PATIENCE_SECONDS)
        return max(times) - start

    def howdah(self, *words: str | Path) -> str:
        flags = ["--on", "kubernetes", "--image", self.image, "-n", str(COUNT)]
        return self.call(HOWDAH, "run", *flags, "--framework", "none", *words)

    def ours(self, *words: str | Path) -> float:
        start = time.time()
        return self.seconds_to(self.howdah(*words), start)

    def bare(self, image: str, command: list[str], start: float) -> float:
        container = {"name": "a", "image": image, "command": command, "securityContext": RESTRICTED}
        pod = {"spec": {"restartPolicy": "Never", "containers": [container]}}
        spec = {"completionMode": "Indexed", "completions": COUNT, "parallelism": COUNT}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "bare"}}
        text = json.dumps(job | {"spec": spec | {"template": pod}})
        self.kubectl("create", "--validate=false", "-f-", given=text)
        self.kubectl("wait", "--for=condition=Complete", "job/bare", "--timeout=5m")
        lines = self.kubectl("logs", "-l", "job-name=bare")
        self.kubectl("delete", "job", "bare")
        return self.seconds_to(lines, start)


def start(stage: Stage, rounds: int) -> None:
    trials = {
        "howdah": lambda: stage.ours("--pyenv", "none", *NOW),
        "a bare indexed Job": lambda: stage.bare(stage.image, NOW, time.time()),
    }
    medians(trials, 1)
    ours, bare = (found := medians(trials, rounds)).values()
    print_table(["to the first line of 4 tasks", "s"], [[k, f"{v:.2f}"] for k, v in found.items()])
    print(f"{ours / bare:.2f}x a bare Job; within 1.3x: {verdict(ours <= 1.3 * bare)}\n")


def restart(stage: Stage, rounds: int) -> None:
    script = """
        echo "$HOWDAH_ATTEMPT $(date +%s.%N)"
        [ $HOWDAH_ATTEMPT = 0 ] || exit 0
        [ $HOWDAH_INDEX = 0 ] || exec sleep 600
        sleep 1; echo "fault $(date +%s.%N)"; exit 1
    """
    times, pods = [], 0
    for _ in range(rounds):
        said = stage.howdah("--pyenv", "none", "--restarts", "1", "sh", "-c", script)
        marks = [(word, float(at)) for _, word, at in map(str.split, said.splitlines())]
        times.append(max(at for word, at in marks if word == "1") - dict(marks)["fault"])
        job = json.loads(stage.call(HOWDAH, "show", "last", "--json"))["application"]
        created = f"--field-selector=involvedObject.name={job}-worker,reason=SuccessfulCreate"
        pods += len(stage.kubectl("get", "events", created, "-oname").split()) - COUNT
    print(f"From a fault to the next attempt's first lines: {statistics.median(times):.2f} s")
    print(f"{pods} new pods in {rounds} restarts; none: {verdict(pods == 0)}\n")


@contextlib.contextmanager
def registry(stage: Stage) -> Iterator[Callable[[str, str, bytes, str], str]]:
    """Debian's registry on the nodes' network. Gives a way to call it, which returns Location."""
    unpack = "source scripts/setup.sh; unpacked_packages registry true docker-registry"
    prefix = subprocess.check_output(["bash", "-c", unpack], cwd=ROOT, text=True).strip()
    storage = {"filesystem": {"rootdirectory": str(stage.folder / "registry")}}
    config = stage.folder / "registry.yaml"
    config.write_text(
        json.dumps({"version": "0.1", "storage": storage, "http": {"addr": REGISTRY}})
    )
    pid = json.loads((stage.cluster / "state.json").read_text())["daemons"]["kubernetes"][0]
    network = f"/proc/{pid}/ns/net"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(method: str, url: str, body: bytes, kind: str) -> str:
        request = urllib.request.Request(url, body, {"Content-Type": kind}, method=method)
        with opener.open(request) as reply:
            return str(reply.headers["Location"])

    command = [
        "nsenter",
        f"--net={network}",
        f"{prefix}/usr/bin/docker-registry",
        "serve",
        str(config),
    ]
    with (
        concurrent.futures.ThreadPoolExecutor(1, "", enter_network, (network,)) as inside,
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server,
    ):
        try:
            probe = ("GET", f"http://{REGISTRY}/v2/", b"", "")
            wait_for(lambda: not inside.submit(send, *probe).exception(), 0.1, PATIENCE_SECONDS)
            yield lambda *call: inside.submit(send, *call).result()
        finally:
            server.kill()


class Images:
    """Builds and pushes images of two layers: the stock files, and an environment."""

    def __init__(self, send: Callable[[str, str, bytes, str], str]) -> None:
        self.send, self.pushed = send, 0
        self.base = self.push_layer(kubernetes_image.make_layer(kubernetes_image.stock_files()))

    def push(self, content: bytes, kind: str) -> dict[str, object]:
        digest, raw = kubernetes_image.digest(content), "application/octet-stream"
        place = self.send("POST", f"http://{REGISTRY}/v2/train/blobs/uploads/", b"", raw)
        self.send("PUT", f"{place}&digest={digest}", content, raw)
        self.pushed += len(content)
        return {"mediaType": kind, "digest": digest, "size": len(content)}

    def push_layer(self, layer: bytes) -> tuple[str, dict[str, object]]:
        return kubernetes_image.digest(layer), self.push(gzip.compress(layer, 1), LAYER)

    def rebuild(self, venv: Path) -> str:
        self.pushed = 0
        with tempfile.TemporaryFile() as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                archive.add(venv, "venv")
            file.seek(0)
            layers = dict([self.base, self.push_layer(file.read())])
        config = kubernetes_image.describe(list(layers))
        kind, tag = "application/vnd.oci.image.manifest.v1+json", uuid.uuid4().hex
        manifest = {
            "schemaVersion": 2,
            "mediaType": kind,
            "config": self.push(config, "application/vnd.oci.image.config.v1+json"),
            "layers": list(layers.values()),
        }
        url = f"http://{REGISTRY}/v2/train/manifests/{tag}"
        self.send("PUT", url, json.dumps(manifest).encode(), kind)
        return f"localhost:5000/train:{tag}"


def change(stage: Stage, rounds: int) -> None:
    venv = stage.folder / "venv"
    subprocess.run(["cp", "-a", tools("xgboost"), venv], check=True)
    (module,) = venv.glob(f"lib/*/site-packages/{PACKAGE}/__init__.py")
    code = ["-c", f"import time, {PACKAGE}; print(time.time())"]
    claim = ["--volume", "data:/data", "--env", "HOWDAH_CACHE=/data/cache"]
    sent: dict[str, int] = {}

    def edit() -> None:
        module.write_text(f"{module.read_text()}# {uuid.uuid4()}\n")

    def stored() -> int:
        files = (stage.cluster / "data").glob("*/bench/**/*")
        return sum(f.stat().st_size for f in files if f.is_file() and "runs" not in f.parts)

    def ours(name: str, flags: list[str]) -> float:
        before = stored()
        edit()
        seconds = stage.ours("--pyenv", venv, *flags, "python", *code)
        sent[name] = stored() - before + runtime_bytes(stage)
        return seconds

    def rebuilt(name: str) -> float:
        edit()
        began = time.time()
        seconds = stage.bare(images.rebuild(venv), ["/venv/bin/python", *code], began)
        sent[name] = images.pushed
        return seconds

    with registry(stage) as send:
        images = Images(send)
        names = ["howdah", "howdah, with its cache on a claim", "a rebuilt layer, pushed"]
        ours(names[1], claim)
        stage.bare(images.rebuild(venv), NOW, 0)
        trials = [
            lambda: ours(names[0], []),
            lambda: ours(names[1], claim),
            lambda: rebuilt(names[2]),
        ]
        found = medians(dict(zip(names, trials, strict=True)), rounds)
    rows = [
        [name, f"{seconds:.1f}", f"{seconds / found[names[2]]:.2f}x", f"{sent[name] / 1e6:.1f}"]
        for name, seconds in found.items()
    ]
    print_table([f"after {PACKAGE} has changed", "s", "of the image's", "MB sent"], rows)


def runtime_bytes(stage: Stage) -> int:
    """Howdah itself, which goes to the API server with every run, as base64."""
    (archive,) = stage.folder.glob("cache/runtimes/*/*.tar.gz")
    return archive.stat().st_size * 4 // 3


def main() -> None:
    parts = {"start": (start, 5), "restart": (restart, 3), "change": (change, 3)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--rounds", type=int)
    options = parser.parse_args()
    print_machine()
    with (
        tempfile.TemporaryDirectory() as folder,
        cluster("kubernetes", Path(folder, "clusters"), {}) as env,
    ):
        stage = Stage(env, Path(folder))
        for name, (measure, rounds) in parts.items():
            if options.part in (None, name):
                measure(stage, options.rounds or rounds)


if __name__ == "__main__":
    main()
