"""The trackers that runs are exported to: MLflow and OpenSearch."""

import fcntl
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import urllib.request
import zipfile
from pathlib import Path

from cluster import CACHE, ROOT, Cluster, ClusterError

OPENSEARCH = "2.19.6"  # the last line that runs on Java 17


def answers(url: str) -> bool:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return bool(reply.status == 200)


def start_mlflow(cluster: Cluster) -> dict[str, str]:
    tools = subprocess.run(
        [ROOT / "dev", "tools", "mlflow-server"], stdout=subprocess.PIPE, text=True
    )
    if tools.returncode != 0:
        raise ClusterError("MLflow could not be installed")
    port = cluster.free_port()
    settings = {
        "HOME": str(cluster.folder),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    server = [f"{tools.stdout.strip()}/bin/mlflow", "server", "--workers=1", f"--port={port}"]
    store = f"--backend-store-uri=sqlite:///{cluster.folder}/mlflow.db"
    cluster.start("mlflow", [*server, "--host=127.0.0.1", store], settings, port)
    cluster.wait_until("mlflow", lambda: answers(f"http://127.0.0.1:{port}/health"))
    return {"HOWDAH_TEST_MLFLOW": f"http://127.0.0.1:{port}"}


def opensearch_home() -> Path:
    """The server with no plug-ins, as its makers publish it for tests."""
    home = CACHE / f"opensearch-{OPENSEARCH}"
    with Path(f"{home}.lock").open("w") as lock, tempfile.TemporaryDirectory(dir=CACHE) as draft:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if home.exists():
            return home
        print(f"dev: fetching OpenSearch {OPENSEARCH}", file=sys.stderr)
        maven = [
            *("mvn", "--quiet", "--batch-mode", f"-Dmaven.repo.local={CACHE / 'maven'}"),
            "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy",
            f"-Dartifact=org.opensearch.distribution.integ-test-zip:opensearch:{OPENSEARCH}:zip",
            f"-DoutputDirectory={draft}",
        ]
        result = subprocess.run(maven, cwd=draft, capture_output=True, text=True)
        if result.returncode != 0:
            raise ClusterError(f"Maven could not fetch OpenSearch:\n{result.stdout}")
        with zipfile.ZipFile(next(Path(draft).glob("*.zip"))) as archive:
            archive.extractall(draft)
        next(Path(draft).glob("*/lib")).parent.rename(home)
    return home


def start_opensearch(cluster: Cluster) -> dict[str, str]:
    home, port = cluster.folder_for_anyone(), cluster.free_port()
    shutil.copytree(opensearch_home(), home, dirs_exist_ok=True)
    settings = {
        "discovery.type": "single-node",
        "network.host": "127.0.0.1",
        "http.port": port,
        "transport.port": cluster.free_port(),
        "cluster.routing.allocation.disk.threshold_enabled": "false",
    }
    config = home / "config"
    (config / "opensearch.yml").write_text("".join(f"{k}: {v}\n" for k, v in settings.items()))
    java = [
        *("java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
        *("-Djava.security.manager=allow", "-Dlog4j2.disable.jmx=true"),
        *(f"-Dopensearch.path.home={home}", f"-Dopensearch.path.conf={config}"),
        *("-Dopensearch.distribution.type=zip", f"-Djava.io.tmpdir={home}"),
        *("-cp", f"{home}/lib/*", "org.opensearch.bootstrap.OpenSearch"),
    ]
    if os.geteuid() == 0:  # it does not run as root
        nobody = pwd.getpwnam("nobody")
        for path in [home, *home.rglob("*")]:
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
        java[:0] = [
            "setpriv",
            f"--reuid={nobody.pw_uid}",
            f"--regid={nobody.pw_gid}",
            "--clear-groups",
        ]
    cluster.start("opensearch", ["env", f"--chdir={home}", *java], port=port)
    ready = f"http://127.0.0.1:{port}/_cluster/health?wait_for_status=yellow"
    cluster.wait_until("opensearch", lambda: answers(ready))
    return {"HOWDAH_TEST_OPENSEARCH": f"http://127.0.0.1:{port}"}
