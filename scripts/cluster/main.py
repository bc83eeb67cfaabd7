"""Starts real servers on loopback, for the tests and for trying things by hand.

  ./dev cluster up [NAME...]      start them, unless they are up; by default hdfs and s3
  ./dev cluster env [NAME...]     print their variables: eval "$(./dev cluster env)"
  ./dev cluster down [NAME...]    stop them and delete their data; by default all

  hdfs            a NameNode and a DataNode, with simple authentication
  hdfs-kerberos   the same with a KDC and TLS, and a ticket for the user "tester"
  hdfs-ha         two NameNodes, a DataNode and an HttpFS gateway
  s3              MinIO; needs micromamba

Each checkout has clusters of its own, unless HOWDAH_DEV_CLUSTERS names a folder for them.
HOWDAH_DEV_HADOOP chooses Hadoop's version.
"""

import fcntl
import hashlib
import os
import shlex
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import hdfs
import s3
from cluster import CACHE, ROOT, Cluster, ClusterError

# Each starts a cluster and returns the variables that its clients need.
KINDS: dict[str, Callable[[Cluster], dict[str, str]]] = {
    "hdfs": hdfs.start_simple,
    "hdfs-kerberos": hdfs.start_secure,
    "hdfs-ha": hdfs.start_available,
    "s3": s3.start,
}
CHECKOUT = hashlib.sha256(bytes(ROOT)).hexdigest()[:12]
HOME = Path(os.environ.get("HOWDAH_DEV_CLUSTERS") or CACHE / "clusters" / CHECKOUT).resolve()


def up(names: list[str]) -> None:
    for name in names or ["hdfs", "s3"]:
        cluster = Cluster(HOME / name)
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
        Cluster(HOME / name).destroy()


def env(names: list[str]) -> None:
    names = names or [name for name in KINDS if Cluster(HOME / name).is_up()] or ["hdfs"]
    variables: dict[str, str] = {}
    for name in names:
        cluster = Cluster(HOME / name)
        if not cluster.is_up():
            raise ClusterError(f"{name} is not up: run ./dev cluster up {name}")
        if cluster.env.keys() & variables.keys():
            raise ClusterError(f"a shell can use one HDFS at a time: ./dev cluster env {name}")
        variables |= cluster.env
    for variable, value in variables.items():
        print(f"export {variable}={shlex.quote(value)}")


def main(verb: str = "", *names: str) -> int:
    action = {"up": up, "down": down, "env": env}.get(verb)
    if not action or not KINDS.keys() >= set(names):
        print(__doc__, file=sys.stderr)
        return 0 if verb in ("-h", "--help") else 2
    # A start that is ended early must still stop the daemons that it has.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            action(list(names))
        except ClusterError as error:
            print(f"dev: {error}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
