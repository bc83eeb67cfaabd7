"""Spark in standalone mode, from the pyspark package: a master, and two workers that start
executors as processes of their own. The workers' GPUs are only names."""

import json
import subprocess
import urllib.request
from pathlib import Path

from cluster import ROOT, Cluster, ClusterError, listens

WORKERS = {"worker1": "127.0.0.2", "worker2": "127.0.0.3"}
# The tests start many short-lived JVMs.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"


def write_settings(cluster: Cluster, master: str) -> Path:
    conf = cluster.folder / "conf"
    conf.mkdir()
    settings = {
        "spark.master": master,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.defaultJavaOptions": QUICK_JVM,
        "spark.executor.defaultJavaOptions": QUICK_JVM,
        "spark.executor.memory": "512m",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.master.rest.enabled": "false",
    }
    (conf / "spark-defaults.conf").write_text("".join(f"{k} {v}\n" for k, v in settings.items()))
    return conf


def start(cluster: Cluster) -> dict[str, str]:
    tools = subprocess.run([ROOT / "dev", "tools", "spark"], stdout=subprocess.PIPE, text=True)
    if tools.returncode != 0:
        raise ClusterError("Spark could not be installed")
    prefix = Path(tools.stdout.strip())
    (home,) = prefix.glob("lib/python*/site-packages/pyspark")
    port, web = cluster.free_port(), cluster.free_port()
    master = f"spark://127.0.0.1:{port}"
    shared = {"SPARK_HOME": str(home), "SPARK_CONF_DIR": str(write_settings(cluster, master))}

    def start_daemon(name: str, kind: str, host: str, own_port: int, *words: str) -> None:
        folder = cluster.folder / name
        folder.mkdir()
        gpu = {"componentName": "spark.worker", "resourceName": "gpu"}
        resources = folder / "resources.json"
        resources.write_text(json.dumps([{"id": gpu, "addresses": list("0123")}]))
        env = shared | {
            "HOME": str(folder),
            "SPARK_LOCAL_IP": host,
            "SPARK_LOCAL_HOSTNAME": host,
            "SPARK_LOCAL_DIRS": str(folder / "local"),
            "SPARK_WORKER_DIR": str(folder / "work"),
            "SPARK_SCALA_VERSION": "2.13",
            "SPARK_DAEMON_MEMORY": "256m",
            "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JVM} -Dspark.master.rest.enabled=false",
            "SPARK_WORKER_OPTS": f"-Dspark.worker.resource.gpu.amount=4 "
            f"-Dspark.worker.resourcesFile={resources}",
            "ASAN_OPTIONS": f"log_path={cluster.folder}/sanitizer/asan",
            "UBSAN_OPTIONS": f"log_path={cluster.folder}/sanitizer/ubsan:print_stacktrace=1",
        }
        main = f"org.apache.spark.deploy.{kind.lower()}.{kind}"
        command = [f"{home}/bin/spark-class", main, "--host", host, "--port", str(own_port), *words]
        cluster.start(name, command, env, own_port)

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def workers() -> int:
        with opener.open(f"http://127.0.0.1:{web}/json/") as reply:
            return int(json.load(reply)["aliveworkers"])

    (cluster.folder / "sanitizer").mkdir()
    start_daemon("master", "Master", "127.0.0.1", port, "--webui-port", str(web))
    # A worker that finds no master waits many seconds before it tries again.
    cluster.wait_until("master", lambda: listens(port))
    for name, host in WORKERS.items():
        size = ["--cores", "8", "--memory", "8g", "--webui-port", str(cluster.free_port())]
        start_daemon(name, "Worker", host, cluster.free_port(), *size, master)
    cluster.wait_until("master", lambda: workers() == len(WORKERS))
    return shared | {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": str(prefix / "bin/python"),
        "HOWDAH_TEST_SPARK": f"http://127.0.0.1:{web}",
        "HOWDAH_TEST_SPARK_FOLDER": str(cluster.folder),
    }
