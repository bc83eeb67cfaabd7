"""Two name services behind a router. /mounted is ns2's /behind, and all else is on ns1."""

import hdfs
from cluster import Cluster, listens

import hadoop

FEDERATION = "org.apache.hadoop.hdfs.server.federation"
ADMIN = "org.apache.hadoop.hdfs.tools.federation.RouterAdmin"
SERVICES = ("ns1", "ns2")


def router_settings(cluster: Cluster, rpc: str, web: str) -> dict[str, object]:
    own = {
        "rpc-address": rpc,
        "rpc-bind-host": "localhost",
        "http-address": web,
        "http-bind-host": "localhost",
        "admin-address": hdfs.address(cluster),
        "admin-bind-host": "localhost",
        "default.nameserviceId": SERVICES[0],
        "monitor.namenode": ",".join(SERVICES),
        "monitor.localnamenode.enable": "false",
        "store.driver.class": f"{FEDERATION}.store.driver.impl.StateStoreFileImpl",
        "store.driver.file.directory": cluster.folder / "router",
        "safemode.enable": "false",
        "cache.ttl": "1s",
        "heartbeat.interval": 1000,
    }
    return {f"dfs.federation.router.{name}": value for name, value in own.items()}


def start_datanode(cluster: Cluster, service: str) -> None:
    """A router's WebHDFS takes each DataNode to belong to one subcluster."""
    name = f"datanode-{service}"
    own = hdfs.datanode_addresses(cluster) | {
        "dfs.datanode.data.dir": cluster.folder / name,
        "dfs.internal.nameservices": service,
    }
    arguments = [f"-D{key}={value}" for key, value in own.items()]
    cluster.start(name, [cluster.folder / "hadoop", hdfs.DATANODE, *arguments])


def has_room(web: str) -> bool:
    return bool(hdfs.namenode_state(f"http://{web}").get("CapacityRemaining"))


def start(cluster: Cluster) -> dict[str, str]:
    rpc, web = hdfs.address(cluster), hdfs.address(cluster)
    webs = {name: hdfs.address(cluster) for name in SERVICES}
    rpcs = {name: hdfs.address(cluster) for name in SERVICES}
    settings = hdfs.hdfs_settings(cluster) | {
        "dfs.nameservices": ",".join(SERVICES),
        "dfs.nameservice.id": "${namenode}",
        "dfs.namenode.name.dir": f"{cluster.folder.as_uri()}/${{namenode}}",
    }
    for name in SERVICES:
        settings[f"dfs.namenode.rpc-address.{name}"] = rpcs[name]
        settings[f"dfs.namenode.http-address.{name}"] = webs[name]
    files: hadoop.Files = {
        "core-site.xml": hdfs.core_settings(cluster, f"hdfs://{rpc}") | hdfs.proxy_user_settings(),
        "hdfs-site.xml": settings,
        "hdfs-rbf-site.xml": router_settings(cluster, rpc, web),
    }
    script = hadoop.install(cluster, files)
    for name in SERVICES:
        option = f"-Dnamenode={name}"
        hdfs.format_namenode(cluster, script, option)
        cluster.start(name, [script, option, hdfs.NAMENODE], port=hdfs.port_of(webs[name]))
    cluster.start("router", [script, f"{FEDERATION}.router.DFSRouter"], port=hdfs.port_of(web))
    for name in SERVICES:
        start_datanode(cluster, name)
    cluster.wait_until("router", lambda: all(map(has_room, webs.values())))
    cluster.wait_until("router", lambda: listens(hdfs.port_of(web)))
    cluster.run("mount", [script, ADMIN, "-add", "/mounted", "ns2", "/behind"])
    # As on a real cluster, a client is told of nothing but the router's RPC address.
    client = cluster.folder / "client-conf"
    client.mkdir()
    hadoop.write_settings(client / "core-site.xml", {"fs.defaultFS": f"hdfs://{rpc}"})
    return hdfs.variables(cluster, f"webhdfs://{web}") | {
        "HADOOP_CONF_DIR": str(client),
        "HOWDAH_TEST_SUBCLUSTERS": ",".join(f"hdfs://{one}" for one in rpcs.values()),
    }
