"""YARN on top of HDFS, in the forms that main.py lists."""

import getpass
import json
import socket
import urllib.request
from pathlib import Path
from typing import Any

import hdfs
import kerberos
from cluster import Cluster, listens

import hadoop

RESOURCE_MANAGER = "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager"
NODE_MANAGER = "org.apache.hadoop.yarn.server.nodemanager.NodeManager"
RECOVERY = "org.apache.hadoop.yarn.server.resourcemanager.recovery"
FAIR_SCHEDULER = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"
FAIR_QUEUES = """\
<allocations>
  <queueMaxAMShareDefault>-1</queueMaxAMShareDefault>
  <defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>
  <queue name="default"/>
  <queue name="small"><maxResources>4096 mb, 4 vcores</maxResources></queue>
</allocations>
"""
ZOOKEEPER = "org.apache.zookeeper.server.ZooKeeperServerMain"
# An address each, since YARN blacklists a host and not a NodeManager.
NODES = {"node1": "127.0.0.2", "node2": "127.0.0.3"}
LABEL, LABELLED_NODE = "fast", "node2"
GPU = "yarn.io/gpu"
SERVICES = ("", "scheduler.", "resource-tracker.", "admin.", "webapp.")

# A benchmark leaves these out, with HOWDAH_DEV_PACE=hadoop.
QUICK_PACE = {
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 100,
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-min-ms": 100,
    "yarn.nm.liveness-monitor.expiry-interval-ms": 20000,
    "yarn.am.liveness-monitor.expiry-interval-ms": 30000,
    "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": 1000,
    "yarn.nodemanager.container-monitor.interval-ms": 1000,
}


def queues() -> dict[str, object]:
    """Queue "small" holds 4 GiB and 4 cores, in containers of up to 2 GiB, and has no label."""
    settings = {
        "resource-calculator": "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
        "maximum-am-resource-percent": 1,
        "root.queues": "default,small",
        f"root.accessible-node-labels.{LABEL}.capacity": 100,
        "root.default.capacity": 87.5,
        "root.default.user-limit-factor": 2,
        "root.default.accessible-node-labels": LABEL,
        f"root.default.accessible-node-labels.{LABEL}.capacity": 100,
        "root.small.capacity": 12.5,
        "root.small.maximum-capacity": 12.5,
        "root.small.maximum-allocation-mb": 2048,
        "root.small.accessible-node-labels": " ",
    }
    return {f"yarn.scheduler.capacity.{name}": value for name, value in settings.items()}


def yarn_settings(cluster: Cluster) -> dict[str, object]:
    findings = cluster.folder / "sanitizer"
    findings.mkdir()
    passed_on = "JAVA_HOME HADOOP_HOME HADOOP_COMMON_HOME HADOOP_CONF_DIR PATH LANG TZ"
    passed_on += " KRB5_CONFIG HOWDAH_CA_BUNDLE"
    return (QUICK_PACE if hadoop.PACE == "quick" else {}) | {
        "yarn.scheduler.minimum-allocation-mb": 128,
        "yarn.scheduler.maximum-allocation-mb": 8192,
        "yarn.scheduler.maximum-allocation-vcores": 8,
        "yarn.resourcemanager.am.max-attempts": 4,
        "yarn.resourcemanager.connect.retry-interval.ms": 250,
        "yarn.resourcemanager.recovery.enabled": "true",
        "yarn.resourcemanager.store.class": f"{RECOVERY}.FileSystemRMStateStore",
        "yarn.resourcemanager.fs.state-store.uri": (cluster.folder / "applications").as_uri(),
        "yarn.node-labels.enabled": "true",
        "yarn.node-labels.fs-store.root-dir": (cluster.folder / "labels").as_uri(),
        "yarn.log-aggregation-enable": "true",
        "yarn.nodemanager.resource.memory-mb": 32768,
        "yarn.nodemanager.resource.cpu-vcores": 32,
        # The sanitizers reserve terabytes of addresses.
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
        # Not even root can create this.
        "yarn.nodemanager.user-home-dir": "/proc/home",
        "yarn.nodemanager.env-whitelist": ",".join(passed_on.split()),
        # Named for the container, so that each test finds its own. The braces leave it to bash.
        "yarn.nodemanager.admin-env": (
            f"ASAN_OPTIONS=log_path={findings}/${{CONTAINER_ID}}.asan,"
            f"UBSAN_OPTIONS=log_path={findings}/${{CONTAINER_ID}}.ubsan:print_stacktrace=1"
        ),
    }


def manager_addresses(cluster: Cluster, suffix: str = "") -> dict[str, object]:
    names = (f"yarn.resourcemanager.{service}address{suffix}" for service in SERVICES)
    return {name: hdfs.address(cluster) for name in names}


def files(settings: hadoop.Settings) -> hadoop.Files:
    """GPUs are only counted: to hand out devices takes a native executor, which no jar has."""
    return {
        "yarn-site.xml": settings,
        "capacity-scheduler.xml": queues(),
        "resource-types.xml": {
            "yarn.resource-types": GPU,
            f"yarn.resource-types.{GPU}.maximum-allocation": 4,
        },
        "node-resources.xml": {f"yarn.nodemanager.resource-type.{GPU}": 4},
    }


def rest(web: str, path: str, body: object = None) -> Any:
    request = urllib.request.Request(
        f"{web}/ws/v1/cluster/{path}",
        None if body is None else json.dumps(body).encode(),
        {"Content-Type": "application/json", "Accept": "application/json"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.loads(reply.read() or "null")


def start_daemon(
    cluster: Cluster, name: str, main: str, own: hadoop.Settings, env: dict[str, str], port: int
) -> None:
    """The daemons share their configuration files, so each is given what differs as arguments."""
    # YARN's web pages take a user's word even with Kerberos, so that the tests can read them.
    web = {
        "hadoop.http.filter.initializers": (
            "org.apache.hadoop.security.AuthenticationFilterInitializer"
        ),
        "hadoop.http.authentication.type": "simple",
    }
    settings = {key: hadoop.OVERRIDES.get(key, value) for key, value in {**web, **own}.items()}
    # With a hosts file of its own, Java asks no name server what the nodes are called.
    java = [str(cluster.folder / "hadoop"), f"-Djdk.net.hosts.file={cluster.folder / 'hosts'}"]
    arguments = [f"-D{key}={value}" for key, value in settings.items()]
    cluster.start(name, [*java, main, *arguments], env, port)


def start_node(cluster: Cluster, name: str, env: dict[str, str]) -> None:
    folder, port = cluster.folder / name, cluster.free_port()
    own = {
        "hostname": NODES[name],
        "address": f"{NODES[name]}:{cluster.free_port()}",
        "localizer.address": f"{NODES[name]}:{cluster.free_port()}",
        "webapp.address": f"127.0.0.1:{port}",
        "local-dirs": f"{folder}/disk1,{folder}/disk2",
        "log-dirs": folder / "logs",
    }
    settings = {f"yarn.nodemanager.{key}": value for key, value in own.items()}
    start_daemon(cluster, name, NODE_MANAGER, settings, env, port)


def active(webs: list[str]) -> list[str]:
    return [web for web in webs if rest(web, "info")["clusterInfo"]["haState"] == "ACTIVE"]


def label_a_node(web: str, nodes: list[Any], user: str) -> None:
    label = {"nodeLabelInfo": [{"name": LABEL, "exclusivity": "false"}]}
    rest(web, f"add-node-labels?user.name={user}", label)
    (node,) = (node["id"] for node in nodes if node["nodeHostName"] == NODES[LABELLED_NODE])
    rest(web, f"nodes/{node}/replace-labels?labels={LABEL}&user.name={user}", {})


def start_yarn(
    cluster: Cluster, client: dict[str, str], settings: hadoop.Settings, user: str
) -> dict[str, str]:
    """Takes the variables of a running HDFS, and returns them with YARN's."""
    (cluster.folder / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    shared = ("HADOOP_CONF_DIR", "KRB5_CONFIG", "HOWDAH_CA_BUNDLE")
    env = {name: client[name] for name in shared if name in client} | hadoop.node_variables(cluster)
    webs = {}
    for name in str(settings.get("yarn.resourcemanager.ha.rm-ids", "rm")).split(","):
        suffix, own = (
            ("", {}) if name == "rm" else (f".{name}", {"yarn.resourcemanager.ha.id": name})
        )
        web = str(settings[f"yarn.resourcemanager.webapp.address{suffix}"])
        start_daemon(cluster, name, RESOURCE_MANAGER, own, env, hdfs.port_of(web))
        webs[name] = f"http://{web}"
    for name in NODES:
        start_node(cluster, name, env)
    make_home = [hdfs.SHELL, "-mkdir", "-p", f"/user/{user}"]
    cluster.run("mkdir", [cluster.folder / "hadoop", *make_home], client)
    cluster.wait_until(next(iter(webs)), lambda: bool(active(list(webs.values()))))
    (web,) = active(list(webs.values()))

    def nodes() -> list[Any]:
        return list((rest(web, "nodes?states=RUNNING")["nodes"] or {}).get("node", []))

    cluster.wait_until("node1", lambda: len(nodes()) == len(NODES))
    if {**settings, **hadoop.OVERRIDES}["yarn.node-labels.enabled"] == "true":
        label_a_node(web, nodes(), user)
    return client | {"HOWDAH_TEST_YARN": ",".join(webs.values())}


def start_simple(cluster: Cluster) -> dict[str, str]:
    settings = yarn_settings(cluster) | manager_addresses(cluster)
    client = hdfs.start_simple(cluster, files(settings))
    return start_yarn(cluster, client, settings, getpass.getuser())


def kerberos_settings(cluster: Cluster) -> dict[str, object]:
    settings: dict[str, object] = {}
    for daemon in ("resourcemanager", "nodemanager"):
        settings[f"yarn.{daemon}.principal"] = f"yarn/localhost@{kerberos.REALM}"
        settings[f"yarn.{daemon}.keytab"] = cluster.folder / "services.keytab"
    return settings


def start_secure(cluster: Cluster) -> dict[str, str]:
    settings = yarn_settings(cluster) | manager_addresses(cluster) | kerberos_settings(cluster)
    # With Kerberos a NodeManager reads logs only through native code, which no jar has, and dies.
    settings["yarn.log-aggregation-enable"] = "false"
    client = hdfs.start_secure(cluster, files(settings))
    return start_yarn(cluster, client, settings, "tester")


def start_zookeeper(cluster: Cluster, port: int) -> None:
    conf = cluster.folder / "zookeeper.cfg"
    conf.write_text(f"""\
dataDir={cluster.folder / "zookeeper"}
clientPortAddress=127.0.0.1
clientPort={port}
tickTime=500
admin.enableServer=false
forceSync=no
preAllocSize=1024
""")
    cluster.start("zookeeper", [cluster.folder / "hadoop", ZOOKEEPER, conf], port=port)
    cluster.wait_until("zookeeper", lambda: listens(port))


def failover_settings(cluster: Cluster, port: int) -> dict[str, object]:
    """Takes ZooKeeper's port."""
    settings: dict[str, object] = {
        "yarn.resourcemanager.ha.enabled": "true",
        "yarn.resourcemanager.ha.rm-ids": "rm1,rm2",
        "yarn.resourcemanager.cluster-id": "herd",
        "yarn.resourcemanager.store.class": f"{RECOVERY}.ZKRMStateStore",
        "hadoop.zk.address": f"127.0.0.1:{port}",
        "hadoop.zk.timeout-ms": 6000,
    }
    for name in ("rm1", "rm2"):
        settings |= manager_addresses(cluster, f".{name}")
        settings[f"yarn.resourcemanager.hostname.{name}"] = "localhost"
    return settings


def start_available(cluster: Cluster) -> dict[str, str]:
    port = cluster.free_port()
    settings = yarn_settings(cluster) | failover_settings(cluster, port)
    client = hdfs.start_simple(cluster, files(settings))
    start_zookeeper(cluster, port)
    return start_yarn(cluster, client, settings, getpass.getuser())


def start_hardened(cluster: Cluster) -> dict[str, str]:
    port, allocations = cluster.free_port(), cluster.folder / "fair-scheduler.xml"
    allocations.write_text(FAIR_QUEUES)
    settings = yarn_settings(cluster) | failover_settings(cluster, port)
    settings |= kerberos_settings(cluster) | {
        "yarn.resourcemanager.scheduler.class": FAIR_SCHEDULER,
        "yarn.scheduler.fair.allocation.file": allocations,
        "yarn.resource-types.memory-mb.increment-allocation": 128,
        "yarn.node-labels.enabled": "false",
        "yarn.nodemanager.remote-app-log-dir": "/user/tester/logs",
    }
    client = hdfs.start_hardened(cluster, files(settings))
    # The configuration's folder comes first on the daemons' class path.
    stand_in = Path(__file__).with_name("SecureIOUtils.java")
    javac = hadoop.java().with_name("javac")
    cluster.run("javac", [javac, "-d", cluster.folder / "conf", stand_in])
    start_zookeeper(cluster, port)
    return start_yarn(cluster, client, settings, "tester")
