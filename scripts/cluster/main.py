"""Starts real servers on loopback, for the tests and for trying things by hand.

  ./dev cluster up [NAME...]      start them, unless they are up; by default hdfs and s3
  ./dev cluster env [NAME...]     print their variables: eval "$(./dev cluster env)"
  ./dev cluster down [NAME...]    stop them and delete their data; by default all
  ./dev cluster kill NAME DAEMON  end one daemon with SIGKILL; its log is DAEMON.log
  ./dev cluster start NAME DAEMON start it again, with its data

  hdfs            a NameNode and a DataNode, with simple authentication
  hdfs-kerberos   the same with a KDC and TLS, and a ticket for the user "tester"
  hdfs-ha         two NameNodes, a DataNode and an HttpFS gateway
  hdfs-three      three DataNodes (datanode1 to datanode3), a KMS, a trash and no WebHDFS;
                  /zone is an encryption zone, and /coded is erasure-coded
  hdfs-hardened   the same with a KDC, and privacy on every link; the zone is the user's home
  hdfs-router     two name services (ns1, ns2) behind a router
  yarn            hdfs, a ResourceManager (rm) and two NodeManagers (node1, node2)
  yarn-kerberos   the same on hdfs-kerberos
  yarn-ha         hdfs, ZooKeeper, two ResourceManagers (rm1, rm2) and two NodeManagers
  yarn-hardened   the same on hdfs-hardened, with the FairScheduler and log aggregation
  s3              MinIO; needs micromamba
  slurm           munge, a controller and three nodes (node1 to node3); its commands go on PATH
  spark           a standalone master and two workers (worker1, worker2)
  kubernetes      a control plane, two kubelets (node1, node2) and MinIO; needs root and micromamba
  ssh             sshd on node1 to node3 and head; needs root; its ssh goes on PATH
  mlflow          a tracking server on SQLite
  opensearch      one node

Each checkout has clusters of its own, unless HOWDAH_DEV_CLUSTERS names a folder for them.
For a cluster that is being started:
  HOWDAH_DEV_HADOOP     Hadoop's version; before 3.4 it needs micromamba, for Java 8
  HOWDAH_DEV_DATANODES  how many DataNodes to start in place of three
  HOWDAH_DEV_SETTINGS   a JSON object of Hadoop's or Slurm's settings, which override ours
  HOWDAH_DEV_PACE       "hadoop" or "slurm" keeps that one's own intervals, in place of quick ones
"""

import contextlib
import fcntl
import hashlib
import os
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import hdfs
import kubernetes
import router
import s3
import slurm
import spark
import ssh
import trackers
import yarn
from cluster import CACHE, ROOT, Cluster, ClusterError

# Each starts a cluster and returns the variables that its clients need.
KINDS: dict[str, Callable[[Cluster], dict[str, str]]] = {
    "hdfs": hdfs.start_simple,
    "hdfs-kerberos": hdfs.start_secure,
    "hdfs-ha": hdfs.start_available,
    "hdfs-three": hdfs.start_three,
    "hdfs-hardened": hdfs.start_hardened,
    "hdfs-router": router.start,
    "yarn": yarn.start_simple,
    "yarn-kerberos": yarn.start_secure,
    "yarn-ha": yarn.start_available,
    "yarn-hardened": yarn.start_hardened,
    "s3": s3.start,
    "slurm": slurm.start,
    "spark": spark.start,
    "kubernetes": kubernetes.start,
    "ssh": ssh.start,
    "mlflow": trackers.start_mlflow,
    "opensearch": trackers.start_opensearch,
}
CHECKOUT = hashlib.sha256(bytes(ROOT)).hexdigest()[:12]
HOME = Path(os.environ.get("HOWDAH_DEV_CLUSTERS") or CACHE / "clusters" / CHECKOUT).resolve()


@contextlib.contextmanager
def locked(name: str) -> Iterator[Cluster]:
    with (HOME / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield Cluster(HOME / name)


def up(names: list[str]) -> None:
    for name in names or ["hdfs", "s3"]:
        with locked(name) as cluster:
            if not cluster.is_up():
                cluster.destroy()
                cluster.folder.mkdir(mode=0o700)
                try:
                    cluster.env = KINDS[name](cluster)
                except BaseException:
                    cluster.destroy()
                    raise
                cluster.save()
        print(f"dev: {name} is up; its logs are in {cluster.folder}", file=sys.stderr)


def down(names: list[str]) -> None:
    for name in names or KINDS:
        with locked(name) as cluster:
            cluster.destroy()


def variables_of(name: str) -> dict[str, str]:
    with locked(name) as cluster:
        return cluster.env if cluster.is_up() else {}


def env(names: list[str]) -> None:
    variables: dict[str, str] = {}
    for name in names or list(filter(variables_of, KINDS)) or ["hdfs"]:
        if not (own := variables_of(name)):
            raise ClusterError(f"{name} is not up: run ./dev cluster up {name}")
        if own.keys() & variables.keys():
            raise ClusterError(f"a shell can use one HDFS at a time: ./dev cluster env {name}")
        variables |= own
    for variable, value in variables.items():
        print(f"export {variable}={shlex.quote(value)}")
    folders = [variables.get(name) for name in ("HOWDAH_TEST_SLURM", "HOWDAH_TEST_SSH")]
    if commands := ":".join(filter(None, folders)):
        print("export PATH=" + shlex.quote(f"{commands}:{os.environ['PATH']}"))


def change(action: Callable[[Cluster, str], None], name: str, daemon: str) -> None:
    with locked(name) as cluster:
        if not cluster.env:
            raise ClusterError(f"{name} is not up: run ./dev cluster up {name}")
        if daemon not in cluster.recipes:
            raise ClusterError(f"{name} has no {daemon}, only {', '.join(cluster.recipes)}")
        action(cluster, daemon)


def main(verb: str = "", *names: str) -> int:
    on_clusters = {"up": up, "down": down, "env": env}.get(verb)
    on_daemon = {"kill": Cluster.kill, "start": Cluster.start_again}.get(verb)
    # A start that is ended early must still stop the daemons that it has.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    HOME.mkdir(parents=True, exist_ok=True)
    try:
        if on_clusters and KINDS.keys() >= set(names):
            on_clusters(list(names))
        elif on_daemon and len(names) == 2 and names[0] in KINDS:
            change(on_daemon, names[0], names[1])
        else:
            print(__doc__, file=sys.stderr)
            return 0 if verb in ("-h", "--help") else 2
    except ClusterError as error:
        print(f"dev: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
