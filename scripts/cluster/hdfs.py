"""HDFS in the forms that main.py lists, apart from the one behind a router."""

import getpass
import json
import os
import shutil
import ssl
import urllib.request
from pathlib import Path
from typing import Any

import kerberos
import kms
from cluster import Cluster, listens

import hadoop

NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
DATANODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"
HA_ADMIN = "org.apache.hadoop.hdfs.tools.DFSHAAdmin"
HTTPFS = "org.apache.hadoop.fs.http.server.HttpFSServerWebServer"
SHELL = "org.apache.hadoop.fs.FsShell"
DATANODES = int(os.environ.get("HOWDAH_DEV_DATANODES") or 3)

# Hadoop 3 ignores dfs.webhdfs.enabled. So the daemons also refuse each WebHDFS request that lacks
# a header that no client sends.
WEBHDFS_OFF = {
    "dfs.webhdfs.enabled": "false",
    "dfs.webhdfs.rest-csrf.enabled": "true",
    "dfs.webhdfs.rest-csrf.custom-header": "X-Never-Sent",
    "dfs.webhdfs.rest-csrf.methods-to-ignore": "NONE",
    "dfs.webhdfs.rest-csrf.browser-useragents-regex": ".*",
}


def address(cluster: Cluster) -> str:
    return f"localhost:{cluster.free_port()}"


def port_of(address: str) -> int:
    return int(address.rpartition(":")[2])


def core_settings(cluster: Cluster, default_fs: str) -> dict[str, object]:
    # Hadoop signs its HTTP cookies with this; the default is a file in the user's home.
    secret = cluster.folder / "cookie.secret"
    secret.write_text("for-tests-only")
    return {
        "fs.defaultFS": default_fs,
        "hadoop.tmp.dir": cluster.folder / "data",
        "hadoop.http.authentication.signature.secret.file": secret,
        # Otherwise each new user costs a lookup in the system's groups, and a logged failure.
        "hadoop.security.group.mapping": "org.apache.hadoop.security.NullGroupsMapping",
    }


def proxy_user_settings() -> dict[str, object]:
    """Lets a gateway or a router act for its clients."""
    prefix = f"hadoop.proxyuser.{getpass.getuser()}"
    return {f"{prefix}.hosts": "127.0.0.1", f"{prefix}.users": "*"}


def datanode_addresses(cluster: Cluster) -> dict[str, object]:
    return {f"dfs.datanode.{k}address": address(cluster) for k in ("", "ipc.", "http.", "https.")}


def hdfs_settings(cluster: Cluster) -> dict[str, object]:
    return datanode_addresses(cluster) | {
        "dfs.replication": 1,
        "dfs.datanode.hostname": "localhost",
        "dfs.namenode.safemode.extension": 0,
        # Small pages, so that a listing needs several.
        "dfs.ls.limit": 100,
        # A writer that closes a file before its block is reported sleeps, by default for 400 ms.
        # On one machine that happens to many small files.
        "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 2,
        "dfs.client.block.write.locateFollowingBlock.retries": 15,
        # With one DataNode, a busy one must still be chosen.
        "dfs.namenode.redundancy.considerLoad": "false",
    }


def namenode_state(web: str, certificate: Path | None = None) -> Any:
    tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificate))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
    with opener.open(f"{web}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState") as reply:
        return next(iter(json.load(reply)["beans"]), {})


def start_datanode(
    cluster: Cluster,
    script: Path,
    webs: list[str],
    certificate: Path | None = None,
    count: int = 1,
) -> None:
    """Returns once they have reported to each NameNode, given by its web address."""
    # Only Java's full compiler uses the processor's AES, without which TLS crawls.
    options = ["-XX:TieredStopAtLevel=4"] if certificate else []
    names = [f"datanode{index + 1}" for index in range(count)] if count > 1 else ["datanode"]
    for name in names:
        own = datanode_addresses(cluster) | {"dfs.datanode.data.dir": cluster.folder / name}
        arguments = [f"-D{key}={value}" for key, value in own.items() if count > 1]
        port = port_of(str(own["dfs.datanode.ipc.address"])) if count > 1 else 0
        cluster.start(name, [script, *options, DATANODE, *arguments], port=port)
    # Each reports the whole disk as its capacity.
    least = (count - 0.5) * shutil.disk_usage(cluster.folder).total

    def has_room(web: str) -> bool:
        state = namenode_state(web, certificate)
        return bool(state.get("CapacityRemaining") and state["CapacityTotal"] > least)

    cluster.wait_until(names[0], lambda: all(map(has_room, webs)))


def format_namenode(cluster: Cluster, script: Path, *java_options: str) -> None:
    words = ["-format", "-nonInteractive", "-clusterId", "herd"]
    cluster.run("format", [script, *java_options, NAMENODE, *words])


def variables(cluster: Cluster, webhdfs: str) -> dict[str, str]:
    return {
        "HADOOP_CONF_DIR": str(cluster.folder / "conf"),
        "HOWDAH_TEST_CLUSTER": str(cluster.folder),
        "HOWDAH_TEST_HADOOP": str(cluster.folder / "hadoop"),
        "HOWDAH_TEST_WEBHDFS": webhdfs,
    }


def start_daemons(
    cluster: Cluster, files: hadoop.Files, web: str, certificate: Path | None, is_large: bool
) -> None:
    """A large cluster has several DataNodes, a KMS, a trash, and no WebHDFS."""
    kms_port = cluster.free_port()
    large = WEBHDFS_OFF | {
        "dfs.replication": 3,
        "dfs.block.access.token.enable": "true",
        "dfs.namenode.fs-limits.min-block-size": 0,
        "dfs.heartbeat.interval": 1,
        "dfs.namenode.ec.system.default.policy": "XOR-2-1-1024k",
    }
    if is_large:
        keys = kms.files(cluster, kms_port, bool(certificate))
        files = hadoop.merged(files, keys, {"hdfs-site.xml": large})
    script = hadoop.install(cluster, files)
    if is_large:
        kms.start(cluster, script, kms_port)
    format_namenode(cluster, script)
    # Clients learn of the trash only from the NameNode.
    trash = ["-Dfs.trash.interval=1440"] if is_large else []
    cluster.start("namenode", [script, NAMENODE, *trash], port=port_of(web))
    start_datanode(cluster, script, [web], certificate, DATANODES if is_large else 1)


def make_folders(cluster: Cluster, zone: str, client: dict[str, str]) -> None:
    """Makes an encryption zone, and /coded, whose files are erasure-coded."""
    script = cluster.folder / "hadoop"
    cluster.run("mkdir", [script, SHELL, "-mkdir", "-p", zone, "/coded"], client)
    set_policy = ["org.apache.hadoop.hdfs.tools.ECAdmin", "-setPolicy", "-path", "/coded"]
    cluster.run("policy", [script, *set_policy], client)
    kms.make_zone(cluster, zone, client)


def start_simple(
    cluster: Cluster, more: hadoop.Files | None = None, is_large: bool = False
) -> dict[str, str]:
    web = address(cluster)
    files: hadoop.Files = {
        "core-site.xml": core_settings(cluster, f"hdfs://{address(cluster)}"),
        "hdfs-site.xml": hdfs_settings(cluster) | {"dfs.namenode.http-address": web},
    }
    start_daemons(cluster, hadoop.merged(files, more), f"http://{web}", None, is_large)
    return variables(cluster, f"webhdfs://{web}")


def start_three(cluster: Cluster) -> dict[str, str]:
    client = start_simple(cluster, is_large=True)
    make_folders(cluster, "/zone", client)
    return client


def start_secure(
    cluster: Cluster, more: hadoop.Files | None = None, is_large: bool = False
) -> dict[str, str]:
    services, user = cluster.folder / "services.keytab", cluster.folder / "tester.keytab"
    daemons = [f"{name}/localhost" for name in ("hdfs", "yarn", "HTTP")]
    client = kerberos.start_kdc(cluster, {services: daemons, user: ["tester"]})
    cluster.run("kinit", ["kinit", "-kt", user, "tester"], client)
    certificate, keystore = kerberos.make_certificate(cluster)
    daemon, http = (f"{name}/localhost@{kerberos.REALM}" for name in ("hdfs", "HTTP"))
    web = address(cluster)
    core = core_settings(cluster, f"hdfs://{address(cluster)}") | {
        "hadoop.security.authentication": "kerberos",
        # The daemons accept each, and a client takes the first of its own list.
        "hadoop.rpc.protection": "authentication,integrity,privacy",
        "hadoop.http.filter.initializers": "org.apache.hadoop.hdfs.web.AuthFilterInitializer",
        "hadoop.http.authentication.type": "kerberos",
        "hadoop.http.authentication.kerberos.principal": http,
        "hadoop.http.authentication.kerberos.keytab": services,
        "hadoop.http.authentication.kerberos.endpoint.whitelist": "/jmx",
        "hadoop.user.group.static.mapping.overrides": "tester=supergroup;yarn=supergroup",
    }
    hdfs = hdfs_settings(cluster) | {
        # Without root's ports, a secure DataNode starts only with TLS and SASL.
        "dfs.http.policy": "HTTPS_ONLY",
        "dfs.data.transfer.protection": "authentication",
        "dfs.block.access.token.enable": "true",
        "dfs.namenode.https-address": web,
        "dfs.namenode.kerberos.principal": daemon,
        "dfs.namenode.keytab.file": services,
        "dfs.datanode.kerberos.principal": daemon,
        "dfs.datanode.keytab.file": services,
        "dfs.web.authentication.kerberos.principal": http,
    }
    tls = {
        "ssl.server.keystore.type": "pkcs12",
        "ssl.server.keystore.location": keystore,
        "ssl.server.keystore.password": kerberos.KEYSTORE_PASSWORD,
        "ssl.server.keystore.keypassword": kerberos.KEYSTORE_PASSWORD,
    }
    files: hadoop.Files = {
        "core-site.xml": core,
        "hdfs-site.xml": hdfs,
        "ssl-server.xml": tls,
        "ssl-client.xml": {
            "ssl.client.truststore.type": "pkcs12",
            "ssl.client.truststore.location": keystore,
            "ssl.client.truststore.password": kerberos.KEYSTORE_PASSWORD,
        },
    }
    start_daemons(cluster, hadoop.merged(files, more), f"https://{web}", certificate, is_large)
    extra = {"HOWDAH_CA_BUNDLE": str(certificate), "HOWDAH_TEST_KEYTAB": str(user)}
    return variables(cluster, f"swebhdfs://{web}") | client | extra


def start_hardened(cluster: Cluster, more: hadoop.Files | None = None) -> dict[str, str]:
    private: hadoop.Files = {
        "core-site.xml": {"hadoop.rpc.protection": "privacy"},
        "hdfs-site.xml": {
            "dfs.data.transfer.protection": "privacy",
            "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
        },
    }
    client = start_secure(cluster, hadoop.merged(private, more), is_large=True)
    make_folders(cluster, "/user/tester", client)
    return client


def start_available(cluster: Cluster) -> dict[str, str]:
    """nn2 starts as the active one, so that a client's first request meets a standby."""
    webs = {name: address(cluster) for name in ("nn1", "nn2")}
    gateway_port = cluster.free_port()
    hdfs = hdfs_settings(cluster) | {
        "dfs.nameservices": "herd",
        "dfs.ha.namenodes.herd": ",".join(webs),
        "dfs.client.failover.proxy.provider.herd": (
            "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        ),
        # On one machine a shared folder can stand for the JournalNodes.
        "dfs.namenode.shared.edits.dir": (cluster.folder / "edits").as_uri(),
        "dfs.namenode.name.dir": f"{cluster.folder.as_uri()}/${{namenode}}",
        "dfs.ha.namenode.id": "${namenode}",
        "dfs.heartbeat.interval": 1,
        # Lets a standby become an observer.
        "dfs.namenode.state.context.enabled": "true",
        "dfs.client.failover.sleep.base.millis": 50,
    }
    for name, web in webs.items():
        hdfs[f"dfs.namenode.rpc-address.herd.{name}"] = address(cluster)
        hdfs[f"dfs.namenode.http-address.herd.{name}"] = web
    core = core_settings(cluster, "hdfs://herd") | proxy_user_settings()
    gateway = {"httpfs.http.hostname": "127.0.0.1", "httpfs.http.port": gateway_port}
    files: hadoop.Files = {
        "core-site.xml": core,
        "hdfs-site.xml": hdfs,
        "httpfs-site.xml": gateway,
    }
    script = hadoop.install(cluster, files)
    format_namenode(cluster, script, "-Dnamenode=nn1")
    shutil.copytree(cluster.folder / "nn1", cluster.folder / "nn2")
    for name, web in webs.items():
        cluster.start(name, [script, f"-Dnamenode={name}", NAMENODE], port=port_of(web))
    folders = [f"-Dhttpfs.{kind}.dir={cluster.folder}" for kind in ("home", "log", "temp")]
    conf = f"-Dhttpfs.config.dir={cluster.folder / 'conf'}"
    if hadoop.HAS_HTTPFS:
        cluster.start("httpfs", [script, *folders, conf, HTTPFS], port=gateway_port)
    start_datanode(cluster, script, [f"http://{web}" for web in webs.values()])
    cluster.run("haadmin", [script, HA_ADMIN, "-transitionToActive", "nn2"])
    if not hadoop.HAS_HTTPFS:
        return variables(cluster, "webhdfs://herd")
    cluster.wait_until("httpfs", lambda: listens(gateway_port))
    extra = {"HOWDAH_TEST_HTTPFS": f"webhdfs://127.0.0.1:{gateway_port}"}
    return variables(cluster, "webhdfs://herd") | extra
