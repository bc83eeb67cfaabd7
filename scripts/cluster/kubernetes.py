"""Kubernetes with two kubelets and containerd, and MinIO for a store.

Its user, "tester", has the `edit` role in one namespace, which enforces the `restricted` level of
pod security and has the claim "data". kubernetes.sh runs the daemons, and kubernetes_relay.py is
the only way in or out.
"""

import base64
import json
import os
import secrets
import shlex
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import kubernetes_image as image
import s3
from cluster import ROOT, Cluster, ClusterError

HERE = Path(__file__).parent
NAMESPACE = "training"
IMAGE, PAUSE = "localhost/stock:1", "localhost/pause:1"
NODES = {1: "slow", 2: "fast"}  # each one's label `speed`
Json = dict[str, Any]


def write_json(path: Path, value: Json) -> None:
    path.write_text(json.dumps(value, indent=2))


def make_keys(cluster: Cluster) -> None:
    """Each certificate is its own authority."""
    names = {"server": "IP:10.77.0.1,IP:127.0.0.1,DNS:kubernetes", "tester": "DNS:tester"}
    for name, addresses in names.items():
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName={addresses}"]
        cluster.run("openssl", ["openssl", "req", "-x509", "-days", "365", *key, *files, *subject])


def write_kubeconfig(path: Path, server: str, token: str) -> None:
    authority = base64.b64encode(path.with_name("server.crt").read_bytes()).decode()
    cluster = {"server": server, "certificate-authority-data": authority}
    context = {"cluster": "dev", "user": path.stem, "namespace": NAMESPACE}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "dev",
        "clusters": [{"name": "dev", "cluster": cluster}],
        "users": [{"name": path.stem, "user": {"token": token}}],
        "contexts": [{"name": "dev", "context": context}],
    }
    write_json(path, config)


def write_plugins(folder: Path, debian: Path) -> None:
    """CNI's programs. Ours passes the bridge's result on."""
    (folder / "cni").mkdir()
    for name in ("host-local", "loopback"):
        (folder / "cni" / name).symlink_to(debian / "usr/lib/cni" / name)
    relay = [sys.executable, "-IS", str(HERE / "kubernetes_relay.py"), "plugin", str(folder)]
    bridge = shlex.quote(str(debian / "usr/lib/cni/bridge"))
    (folder / "cni/bridge").write_text(f"#!/bin/sh\n{bridge} && exec {shlex.join(relay)}\n")
    (folder / "cni/bridge").chmod(0o755)


def write_node(folder: Path, number: int) -> None:
    node = folder / f"node{number}"
    (node / "networks").mkdir(parents=True)
    (node / "speed").write_text(NODES[number])
    addresses = {
        "type": "host-local",
        "ranges": [[{"subnet": f"10.78.{number}.0/24"}]],
        "routes": [{"dst": "10.76.0.0/14"}],
    }
    bridge = {"type": "bridge", "bridge": "cni0", "isGateway": True, "ipam": addresses}
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}
    write_json(node / "networks/pods.conflist", network)
    unused = [f"snapshotter.v1.{name}" for name in ("aufs", "btrfs", "zfs", "devmapper")]
    disabled = [f"io.containerd.{name}" for name in ["internal.v1.opt", *unused]]
    # Without CAP_SYS_RESOURCE no OOM score can be lowered, here or in the kubelet.
    (node / "containerd.toml").write_text(f"""
        version = 2
        disabled_plugins = {json.dumps(disabled)}
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni = {{ bin_dir = "{folder}/cni", conf_dir = "{node}/networks" }}
        registry.mirrors."localhost:5000".endpoint = ["http://10.77.0.1:5000"]
    """)
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": f"10.77.0.1{number}",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        "resolvConf": "",
        "clusterDNS": ["127.0.0.1"],  # there is none, and a lookup fails at once
        "volumePluginDir": "/run/flex",
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
        "nodeLeaseDurationSeconds": 12,
        # Fit only for a network that nobody else is on.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
    }
    write_json(node / "kubelet.json", kubelet)


class Api:
    def __init__(self, folder: Path, server: str, token: str) -> None:
        self.server, self.token = server, token
        trust = ssl.create_default_context(cafile=folder / "server.crt")
        self.opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        )

    def ask(self, path: str, body: Json | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(self.server + path, data, headers)
        with self.opener.open(request, timeout=60) as reply:
            return bytes(reply.read())

    def get(self, path: str) -> Json:
        return dict(json.loads(self.ask(path)))


def furnish(api: Api, folder: Path) -> None:
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.ask("/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": labels}})
    api.ask(
        f"/apis/rbac.authorization.k8s.io/v1/namespaces/{NAMESPACE}/rolebindings",
        {
            "metadata": {"name": "tester"},
            "roleRef": {"kind": "ClusterRole", "name": "edit"},
            "subjects": [{"kind": "User", "name": "tester"}],
        },
    )
    (folder / "claim").mkdir()
    (folder / "claim").chmod(0o1777)
    shared = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    size = {"storage": "1Gi"}
    volume = shared | {"capacity": size, "hostPath": {"path": str(folder / "claim")}}
    claim = shared | {"resources": {"requests": size}}
    api.ask("/api/v1/persistentvolumes", {"metadata": {"name": "data"}, "spec": volume})
    api.ask(
        f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims",
        {"metadata": {"name": "data"}, "spec": claim},
    )


def is_usable(api: Api) -> bool:
    api.get(f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default")
    nodes = api.get("/api/v1/nodes")["items"]
    edit = api.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/edit")
    untainted = [node for node in nodes if not node["spec"].get("taints")]
    return len(untainted) == len(NODES) and bool(edit["rules"])


def start(cluster: Cluster) -> dict[str, str]:
    folder, debian = cluster.folder, Path(os.environ["HOWDAH_DEV_CONTAINERD"])
    tools = subprocess.run([ROOT / "dev", "tools", "kubernetes"], stdout=subprocess.PIPE, text=True)
    if tools.returncode != 0:
        raise ClusterError("Kubernetes could not be installed")
    programs = Path(tools.stdout.strip(), "bin")
    make_keys(cluster)
    admin, tester, port = secrets.token_hex(), secrets.token_hex(), cluster.free_port()
    server = f"https://127.0.0.1:{port}"
    (folder / "tokens.csv").write_text(f"{admin},admin,1,system:masters\n{tester},tester,2\n")
    write_kubeconfig(folder / "daemons.yaml", "https://10.77.0.1:6443", admin)
    write_kubeconfig(folder / "admin.yaml", server, admin)
    write_kubeconfig(folder / "tester.yaml", server, tester)
    write_plugins(folder, debian)
    for number in NODES:
        write_node(folder, number)
    pause = {"/usr/bin/catatonit": debian / "usr/bin/catatonit"}
    image.save(folder / "image-pause.tar", PAUSE, pause, ["/usr/bin/catatonit", "-P"])
    image.save(folder / "image-stock.tar", IMAGE, image.stock_files())

    path = f"{programs}:{debian}/usr/bin:{debian}/usr/sbin:/usr/bin:/usr/sbin:/bin:/sbin"
    cluster.start("kubernetes", ["bash", HERE / "kubernetes.sh", "enclose"], {"PATH": path})
    store = s3.start(cluster)
    (folder / "forwarded").mkdir()
    (folder / "forwarded" / str(urlsplit(store["AWS_ENDPOINT_URL"]).port)).touch()
    cluster.wait_until("kubernetes", (folder / "network-is-ready").exists)
    pid = str(cluster.daemons["kubernetes"][0])
    cluster.start(
        "relay", [sys.executable, HERE / "kubernetes_relay.py", "serve", pid, str(port), folder]
    )
    api = Api(folder, server, admin)
    cluster.wait_until("kubernetes", lambda: api.ask("/readyz") == b"ok")
    (folder / "api-is-ready").touch()
    furnish(api, folder)
    cluster.wait_until("kubernetes", lambda: is_usable(api))
    return store | {
        "KUBECONFIG": str(folder / "tester.yaml"),
        "HOWDAH_TEST_IMAGE": IMAGE,
        "HOWDAH_TEST_KUBECTL": str(programs / "kubectl"),
    }
