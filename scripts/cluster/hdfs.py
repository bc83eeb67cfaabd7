"""HDFS in three forms: simple, with Kerberos, and highly available with an HttpFS gateway."""

import getpass
import json
import shutil
import ssl
import urllib.request
from pathlib import Path
from typing import Any

import kerberos
from cluster import Cluster, listens

import hadoop

NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
DATANODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"
HA_ADMIN = "org.apache.hadoop.hdfs.tools.DFSHAAdmin"
HTTPFS = "org.apache.hadoop.fs.http.server.HttpFSServerWebServer"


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


def hdfs_settings(cluster: Cluster) -> dict[str, object]:
    return {
        "dfs.replication": 1,
        "dfs.datanode.hostname": "localhost",
        "dfs.datanode.address": address(cluster),
        "dfs.datanode.ipc.address": address(cluster),
        "dfs.datanode.http.address": address(cluster),
        "dfs.datanode.https.address": address(cluster),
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
    cluster: Cluster, script: Path, webs: list[str], certificate: Path | None = None
) -> None:
    """Returns once it has reported to each NameNode, given by its web address."""
    # Only Java's full compiler uses the processor's AES, without which TLS crawls.
    options = ["-XX:TieredStopAtLevel=4"] if certificate else []
    cluster.start("datanode", [script, *options, DATANODE])

    def has_room(web: str) -> bool:
        return bool(namenode_state(web, certificate).get("CapacityRemaining"))

    cluster.wait_until("datanode", lambda: all(map(has_room, webs)))


def format_namenode(cluster: Cluster, script: Path, *java_options: str) -> None:
    cluster.run("format", [script, *java_options, NAMENODE, "-format", "-nonInteractive"])


def variables(cluster: Cluster, webhdfs: str) -> dict[str, str]:
    return {
        "HADOOP_CONF_DIR": str(cluster.folder / "conf"),
        "HOWDAH_TEST_CLUSTER": str(cluster.folder),
        "HOWDAH_TEST_HADOOP": str(cluster.folder / "hadoop"),
        "HOWDAH_TEST_WEBHDFS": webhdfs,
    }


def start_simple(cluster: Cluster, more: hadoop.Files | None = None) -> dict[str, str]:
    web = address(cluster)
    files: hadoop.Files = {
        "core-site.xml": core_settings(cluster, f"hdfs://{address(cluster)}"),
        "hdfs-site.xml": hdfs_settings(cluster) | {"dfs.namenode.http-address": web},
    }
    script = hadoop.install(cluster, files | (more or {}))
    format_namenode(cluster, script)
    cluster.start("namenode", [script, NAMENODE], port=port_of(web))
    start_datanode(cluster, script, [f"http://{web}"])
    return variables(cluster, f"webhdfs://{web}")


def start_secure(cluster: Cluster, more: hadoop.Files | None = None) -> dict[str, str]:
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
    }
    script = hadoop.install(cluster, files | (more or {}))
    format_namenode(cluster, script)
    cluster.start("namenode", [script, NAMENODE], port=port_of(web))
    start_datanode(cluster, script, [f"https://{web}"], certificate)
    extra = {"HOWDAH_CA_BUNDLE": str(certificate), "HOWDAH_TEST_KEYTAB": str(user)}
    return variables(cluster, f"swebhdfs://{web}") | client | extra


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
        "dfs.client.failover.sleep.base.millis": 50,
    }
    for name, web in webs.items():
        hdfs[f"dfs.namenode.rpc-address.herd.{name}"] = address(cluster)
        hdfs[f"dfs.namenode.http-address.herd.{name}"] = web
    core = core_settings(cluster, "hdfs://herd") | {
        f"hadoop.proxyuser.{getpass.getuser()}.hosts": "127.0.0.1",
        f"hadoop.proxyuser.{getpass.getuser()}.users": "*",
    }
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
