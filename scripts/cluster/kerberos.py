"""An MIT KDC with a realm of its own, and the TLS certificate that a secure HDFS needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cluster import Cluster, listens

REALM = "HOWDAH.TEST"
KEYSTORE_PASSWORD = "for-tests-only"


def start_kdc(cluster: Cluster, keytabs: Mapping[Path, Sequence[str]]) -> dict[str, str]:
    """Puts each list of principals into its keytab, and returns a client's variables."""
    port = cluster.free_port()
    conf = cluster.folder / "krb5.conf"
    conf.write_text(f"""\
[libdefaults]
    default_realm = {REALM}
    dns_lookup_kdc = false
    dns_lookup_realm = false
    dns_canonicalize_hostname = false
    qualify_shortname = ""
    rdns = false
    udp_preference_limit = 1
[realms]
    {REALM} = {{
        kdc = 127.0.0.1:{port}
        kdc_listen = 127.0.0.1:{port}
        kdc_tcp_listen = 127.0.0.1:{port}
        database_name = {cluster.folder}/kdc.db
        key_stash_file = {cluster.folder}/kdc.stash
    }}
[logging]
    kdc = STDERR
""")
    env = {"KRB5_CONFIG": str(conf), "KRB5_KDC_PROFILE": str(conf)}
    cluster.run("kdb5_util", ["kdb5_util", "create", "-s", "-P", "for-tests-only"], env)
    for keytab, principals in keytabs.items():
        for principal in principals:
            cluster.run("kadmin", ["kadmin.local", "addprinc", "-randkey", principal], env)
            cluster.run("kadmin", ["kadmin.local", "ktadd", "-k", keytab, principal], env)
    cluster.start("kdc", ["krb5kdc", "-n"], env)
    cluster.wait_until("kdc", lambda: listens(port))
    return {"KRB5_CONFIG": str(conf), "KRB5CCNAME": f"FILE:{cluster.folder}/tickets"}


def make_certificate(cluster: Cluster) -> tuple[Path, Path]:
    """A self-signed certificate for localhost, and a Java keystore that holds it."""
    certificate, key, keystore = (cluster.folder / f"tls.{kind}" for kind in ("pem", "key", "p12"))
    request = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-days",
        "365",
        "-subj",
        "/CN=localhost",
    ]
    names = "subjectAltName=DNS:localhost,IP:127.0.0.1"
    cluster.run("openssl", [*request, "-addext", names, "-keyout", key, "-out", certificate])
    export = f"openssl pkcs12 -export -passout pass:{KEYSTORE_PASSWORD}".split()
    cluster.run("openssl", [*export, "-in", certificate, "-inkey", key, "-out", keystore])
    return certificate, keystore
