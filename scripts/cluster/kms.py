"""Hadoop's key management server, which holds the keys of encryption zones."""

from pathlib import Path

import kerberos
from cluster import Cluster, listens

import hadoop

SERVER = "org.apache.hadoop.crypto.key.kms.server.KMSWebServer"
KEY = "zone"


def files(cluster: Cluster, port: int, is_secure: bool) -> hadoop.Files:
    own: dict[str, object] = {
        "http.host": "localhost",
        "http.port": port,
        "key.provider.uri": f"jceks://file@{cluster.folder}/keys.jceks",
    }
    if is_secure:
        own |= {
            "ssl.enabled": "true",
            "authentication.type": "kerberos",
            "authentication.kerberos.keytab": cluster.folder / "services.keytab",
            "authentication.kerberos.principal": f"HTTP/localhost@{kerberos.REALM}",
            "proxyuser.tester.hosts": "*",
            "proxyuser.tester.users": "*",
        }
    rights = ("MANAGEMENT", "GENERATE_EEK", "DECRYPT_EEK", "READ")
    uri = f"kms://{'https' if is_secure else 'http'}@localhost:{port}/kms"
    return {
        "core-site.xml": {"hadoop.security.key.provider.path": uri},
        # HDFS's filter would check each ticket a second time, and call it a replay.
        "kms-site.xml": {f"hadoop.kms.{name}": value for name, value in own.items()}
        | {"hadoop.http.filter.initializers": "org.apache.hadoop.http.lib.StaticUserWebFilter"},
        "kms-acls.xml": {f"default.key.acl.{right}": "*" for right in rights}
        | {"hadoop.kms.blacklist.DECRYPT_EEK": "stranger"},
    }


def start(cluster: Cluster, script: Path, port: int) -> None:
    conf = cluster.folder / "conf"
    options = [
        f"-Dkms.config.dir={conf}",
        f"-Dkms.log.dir={cluster.folder}",
        f"-Dlog4j.configuration={(conf / 'log4j.properties').as_uri()}",
    ]
    cluster.start("kms", [script, *options, SERVER], port=port)


def make_zone(cluster: Cluster, folder: str, client: dict[str, str]) -> None:
    """The folder must exist and be empty."""
    script, port = cluster.folder / "hadoop", cluster.recipes["kms"][2]
    cluster.wait_until("kms", lambda: listens(port))
    cluster.run("key", [script, "org.apache.hadoop.crypto.key.KeyShell", "create", KEY], client)
    create = ["-createZone", "-keyName", KEY, "-path", folder]
    cluster.run("zone", [script, "org.apache.hadoop.hdfs.tools.CryptoAdmin", *create], client)
