"""Hadoop's RPC against the real daemons. The secure ones accept each protection level."""

import base64
import errno
import json
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
from hadoop_settings import add_hadoop_settings, hadoop_setting
from probing import Probe, Refused, Relay, closed_port, field
from servers import hadoop

LEVELS = ["authentication", "integrity", "privacy"]
MANAGER = "yarn.resourcemanager.address"
PRINCIPAL = "yarn.resourcemanager.principal"
TWO_NODES = b"\x08\x02"


def count_nodes(probe, **order):
    assert probe.call("getClusterMetrics", **order)[2:4] == TWO_NODES


def manager_probe(howdah, settings=None, **env):
    add_hadoop_settings(howdah, settings or {})
    probe = Probe(howdah, **env)
    probe.do("manager")
    return probe


def namenode(howdah):
    return hadoop_setting(howdah, "fs.defaultFS").removeprefix("hdfs://")


def namenode_probe(howdah, level, way, address):
    add_hadoop_settings(howdah, {"hadoop.rpc.protection": level})
    probe = Probe(howdah)
    target = {"address": address, "protocol": "org.apache.hadoop.hdfs.protocol.ClientProtocol"}
    if way == "token":
        target["token"] = probe.do("tokens", url="hdfs:///")["tokens"][0]["text"]
    probe.do("connect", **target, principal_key="dfs.namenode.kerberos.principal")
    return probe


def stat_home(probe):
    assert b"tester" in probe.call("getFileInfo", field(1, b"/user/tester"))


def test_an_exception_has_no_stack_and_keeps_the_connection(howdah, yarn):
    with Relay(hadoop_setting(howdah, MANAGER)) as relay:
        probe = manager_probe(howdah, {MANAGER: relay.address})
        with pytest.raises(Refused, match="application_1_0007' doesn't exist") as refusal:
            probe.call("getApplicationReport", field(1, b"\x08\x07\x10\x01"))
        assert "\tat " not in str(refusal.value) and refusal.value.cause == 0
        assert probe.do("threw", name="ApplicationNotFoundException")
        assert not probe.do("threw", name="NotFoundException")
        count_nodes(probe)
        assert not probe.do("threw", name="ApplicationNotFoundException")
        assert relay.sent.count(b"hrpc") == 1


def test_a_connection_that_was_closed_is_made_again(howdah, yarn):
    with Relay(hadoop_setting(howdah, MANAGER)) as relay:
        probe = manager_probe(howdah, {MANAGER: relay.address})
        count_nodes(probe)
        relay.hang_up()
        count_nodes(probe)


def test_the_active_manager_is_found_among_several(howdah, yarn):
    with closed_port() as standby:
        pair = {f"{MANAGER}.a": standby, f"{MANAGER}.b": hadoop_setting(howdah, MANAGER)}
        ha = {"yarn.resourcemanager.ha.enabled": "true", "yarn.resourcemanager.ha.rm-ids": "a, b"}
        count_nodes(manager_probe(howdah, ha | pair))
        probe = manager_probe(howdah, {f"{MANAGER}.b": standby})
        began = time.monotonic()
        with pytest.raises(Refused, match=f"{standby}: Connection refused; {standby}") as refusal:
            count_nodes(probe, patience_ms=300)
        assert refusal.value.cause == errno.EAGAIN and time.monotonic() - began >= 0.29


@pytest.mark.parametrize(
    ("settings", "clients", "scheduler"),
    [
        ({"hostname": "rm"}, "rm:8032", "rm:8030"),
        ({"address": "rm:8050"}, "rm:8050", "rm:8030"),
        ({"hostname": "rm", "address": "0.0.0.0:1", "scheduler.address": "b"}, "rm:1", "b:8030"),
        (
            {"ha.enabled": "TRUE", "ha.rm-ids": "x", "hostname.x": "[::1]"},
            "[::1]:8032",
            "[::1]:8030",
        ),
    ],
)
def test_addresses_have_hadoops_defaults(howdah, settings, clients, scheduler):
    add_hadoop_settings(howdah, {f"yarn.resourcemanager.{k}": v for k, v in settings.items()})
    probe = Probe(howdah)
    assert [probe.do("manager"), probe.do("manager", scheduler=True)] == [clients, scheduler]


def test_a_silent_server_and_a_web_port_are_told_apart(howdah, yarn):
    probe = Probe(howdah)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        probe.do("connect", address=f"127.0.0.1:{silent.getsockname()[1]}", timeout_ms=200)
        with pytest.raises(Refused, match="timed out") as refusal:
            probe.call("anything")
    assert refusal.value.cause == errno.EAGAIN
    probe.do("connect", address=yarn.webs["rm"].removeprefix("http://"))
    with pytest.raises(Refused, match="not its web port"):
        probe.call("anything")


def test_what_a_server_said_before_it_hung_up_is_heard(howdah):
    probe = Probe(howdah)
    with socket.create_server(("127.0.0.1", 0)) as server:
        probe.do("connect", address=f"127.0.0.1:{server.getsockname()[1]}")
        with server.accept()[0] as peer:  # closing with the greeting unread resets the connection
            peer.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
    with pytest.raises(Refused, match="not its web port"):
        probe.call("anything")


@pytest.mark.parametrize("way", ["ticket", "token"])
@pytest.mark.parametrize("level", LEVELS)
def test_each_protection_level(howdah, yarn_kerberos, level, way):
    with Relay(namenode(howdah)) as relay:
        probe = namenode_probe(howdah, level, way, relay.address)
        # Each length of padding, then a request and a reply of several wraps.
        for size in [*range(8), 300_000]:
            with pytest.raises(Refused, match="no-slash"):
                probe.call("getFileInfo", field(1, b"no-slash" + b"x" * size))
        stat_home(probe)
        assert (b"/user/tester" in relay.sent) == (level != "privacy")
        assert (b'cipher="3des"' in relay.sent) == (level == "privacy" and way == "token")


def test_rc4_serves_where_3des_is_not_offered(howdah, yarn_kerberos):
    with Relay(namenode(howdah), lambda reply: reply.replace(b"3des", b"none")) as relay:
        probe = namenode_probe(howdah, "privacy", "token", relay.address)
        stat_home(probe)
        stat_home(probe)
        assert b'cipher="rc4"' in relay.sent and b"/user/tester" not in relay.sent


@pytest.mark.parametrize("way", ["ticket", "token"])
@pytest.mark.parametrize("level", LEVELS[1:])
def test_an_altered_reply_is_noticed(howdah, yarn_kerberos, level, way):
    with Relay(namenode(howdah)) as relay:
        probe = namenode_probe(howdah, level, way, relay.address)
        relay.change = lambda reply: reply[:-40] + bytes([reply[-40] ^ 1]) + reply[-39:]
        with pytest.raises(Refused, match="altered on its way"):
            stat_home(probe)


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        (b"auth-conf", b"auth-none", "asks for privacy, and the server offers less"),
        (rb"rspauth=.", b"rspauth=-", "cannot prove that it issued our token"),
        (b"DIGEST-MD5", b"SCRAM-SHA1", "SCRAM-SHA1, which Howdah does not speak"),
    ],
)
def test_a_server_that_falls_short_is_refused(howdah, yarn_kerberos, old, new, error):
    relay = Relay(namenode(howdah), lambda reply: re.sub(old, new, reply))
    with relay, pytest.raises(Refused, match=error):
        namenode_probe(howdah, "privacy", "token", relay.address)


@pytest.mark.parametrize(
    ("part", "exception"), [(b"tester", "InvalidToken"), (b"", "SaslException")]
)
def test_a_damaged_token_is_refused_at_once(howdah, yarn_kerberos, part, exception):
    probe = manager_probe(howdah, {MANAGER: namenode(howdah)})
    text = probe.do("tokens", url="hdfs:///")["tokens"][0]["text"]
    token = bytearray(base64.urlsafe_b64decode(text + "=="))
    # Its owner's name, or else its password, which stands just before the kind.
    token[token.index(part) if part else token.index(b"HDFS_") - 3] ^= 1
    probe.do("manager", token=base64.urlsafe_b64encode(token).decode())
    with pytest.raises(Refused) as refusal:
        probe.call("anything", patience_ms=60_000)
    assert refusal.value.cause == errno.EACCES and probe.do("threw", name=exception)


def test_a_configuration_of_the_wrong_kind(howdah, yarn, yarn_kerberos):
    authentication = "hadoop.security.authentication"
    with pytest.raises(Refused, match="the cluster is secure"):
        count_nodes(manager_probe(howdah, {authentication: "simple"}))
    simple = re.search(
        rf"{MANAGER}</name>\s*<value>(.*?)<", (yarn.folder / "conf/yarn-site.xml").read_text()
    )
    with pytest.raises(Refused, match="it has no Kerberos"):
        count_nodes(manager_probe(howdah, {authentication: "kerberos", MANAGER: simple[1]}))
    count_nodes(manager_probe(howdah, {"ipc.client.fallback-to-simple-auth-allowed": "true"}))


def test_the_server_must_have_the_configured_principal(howdah, yarn_kerberos):
    count_nodes(manager_probe(howdah, {PRINCIPAL: "yarn/_HOST@HOWDAH.TEST"}))
    with pytest.raises(Refused, match="calls itself yarn/localhost@HOWDAH.TEST, but .* rm/local"):
        count_nodes(manager_probe(howdah, {PRINCIPAL: "rm/localhost@HOWDAH.TEST"}))
    count_nodes(manager_probe(howdah, {PRINCIPAL: " ", f"{PRINCIPAL}.pattern": "{rm,yarn}/*.TEST"}))
    with pytest.raises(Refused, match=r"pattern expects rm/\*"):
        count_nodes(manager_probe(howdah, {f"{PRINCIPAL}.pattern": "rm/*"}))


def test_a_missing_or_expired_ticket_says_to_run_kinit(howdah, yarn_kerberos, tmp_path):
    howdah.env["KRB5CCNAME"] = f"FILE:{tmp_path}/tickets"
    with pytest.raises(Refused, match=r"No Kerberos credentials.*\nrun kinit") as refusal:
        count_nodes(manager_probe(howdah), patience_ms=60_000)
    assert refusal.value.cause == errno.EACCES
    kinit = ["kinit", "-l", "1s", "-kt", howdah.env["HOWDAH_TEST_KEYTAB"], "tester"]
    subprocess.run(kinit, env=howdah.env, check=True)
    time.sleep(2)
    probe = manager_probe(howdah)
    for attempt in (count_nodes, lambda probe: probe.do("log_in")):
        with pytest.raises(Refused, match=r"expired.*\nrun kinit"):
            attempt(probe)


def test_a_keytab_logs_in_again_and_leaves_the_ticket_cache_alone(howdah, yarn_kerberos, tmp_path):
    brief = tmp_path / "krb5.conf"
    usual = Path(howdah.env["KRB5_CONFIG"]).read_text()
    brief.write_text(usual.replace("[libdefaults]", "[libdefaults]\n ticket_lifetime = 4s"))
    probe = Probe(howdah, KRB5_CONFIG=brief, KRB5CCNAME=f"FILE:{tmp_path}/tickets")
    keytab = howdah.env["HOWDAH_TEST_KEYTAB"]
    assert probe.do("log_in", path=keytab) == "tester@HOWDAH.TEST"
    time.sleep(5)
    assert probe.do("home").endswith("/user/tester")
    probe.do("manager")
    count_nodes(probe)
    assert not (tmp_path / "tickets").exists()


def test_a_keytab_serves_the_principal_that_is_named(howdah, yarn_kerberos):
    probe, keytab = Probe(howdah), yarn_kerberos.folder / "services.keytab"
    assert probe.do("log_in", path=keytab, principal="yarn/localhost").startswith("yarn/")
    assert probe.do("home").endswith("/user/yarn")
    with pytest.raises(Refused, match=r"as stranger with .*\n.*klist -k"):
        probe.do("log_in", path=keytab, principal="stranger")
    with pytest.raises(Refused, match="is not a keytab"):
        probe.do("log_in", path=howdah.env["KRB5_CONFIG"])


def tokens_for(howdah, url):
    return [(t["kind"], t["service"]) for t in Probe(howdah).do("tokens", url=url)["tokens"]]


def test_tokens_are_labelled_as_hadoop_looks_for_them(howdah, yarn_kerberos):
    rpc, web = namenode(howdah), hadoop_setting(howdah, "dfs.namenode.https-address")
    numeric = {address: address.replace("localhost", "127.0.0.1") for address in (rpc, web)}
    assert tokens_for(howdah, "hdfs:///a") == [("HDFS_DELEGATION_TOKEN", numeric[rpc])]
    assert tokens_for(howdah, f"swebhdfs://{web}/") == [("SWEBHDFS delegation", numeric[web])]
    assert tokens_for(howdah, "s3://bucket/a") == tokens_for(howdah, "/a") == []
    links = {"/a/b": "hdfs://herd/b", "/a/c": "hdfs://herd/c", "/d": f"hdfs://{rpc}/d"}
    settings = {f"fs.viewfs.mounttable.t.link.{path}": url for path, url in links.items()} | {
        "hadoop.security.token.service.use_ip": "false",
        "dfs.ha.namenodes.herd": "one",
        "dfs.namenode.https-address.herd.one": web,
    }
    add_hadoop_settings(howdah, settings)
    assert tokens_for(howdah, "viewfs://t/a/b/x") == [("HDFS_DELEGATION_TOKEN", "ha-hdfs:herd")]
    assert [service for _, service in tokens_for(howdah, "viewfs://t/")] == ["ha-hdfs:herd", rpc]


def test_hadoops_client_and_ours_accept_our_token(howdah, yarn_kerberos, tmp_path):
    made = Probe(howdah).do("tokens", url="hdfs:///")
    assert made["tokens"][0]["life_ms"] == 7 * 24 * 3600 * 1000
    (tmp_path / "token").write_bytes(base64.b64decode(made["file"]))
    env = {"HADOOP_TOKEN_FILE_LOCATION": f"{tmp_path}/token", "KRB5CCNAME": f"{tmp_path}/none"}
    assert "/user/tester" in hadoop("yarn-kerberos", "fs.FsShell", "-ls", "/user", env=env)
    assert "tester" in howdah("fs", "ls", "hdfs:///user", env=env).stdout


def test_exported_settings_serve_a_node_with_none_or_stale_ones(howdah, yarn, tmp_path):
    add_hadoop_settings(howdah, {"fs.s3a.secret.key": "hunter2", "a.password": "hunter2"})
    text = Probe(howdah).do("export")
    assert "hunter2" not in text and MANAGER in json.loads(text)
    (tmp_path / "settings").write_text(text)
    howdah.env["HOWDAH_HADOOP_SETTINGS"] = tmp_path / "settings"
    stale = {"fs.defaultFS": "file:///", "yarn.resourcemanager.ha.enabled": "true"}
    count_nodes(manager_probe(howdah, stale))
    shutil.rmtree(howdah.env["HADOOP_CONF_DIR"])
    assert yarn.user in howdah("fs", "ls", "hdfs:///user").stdout
