"""A secure HDFS: tickets, keytabs, delegation tokens and TLS."""

import json
import subprocess
import time

import pytest
from fs_support import fails, load, names, save
from hadoop_settings import add_hadoop_settings, hadoop_setting
from servers import hadoop, place_on


@pytest.fixture
def secure(howdah):
    place = place_on(howdah, "hdfs-kerberos")
    # So that hdfs:// cannot get around a fault of RPC or SASL.
    add_hadoop_settings(howdah, {"dfs.webhdfs.enabled": "false"})
    return place


@pytest.fixture
def no_ticket(howdah, secure, tmp_path):
    howdah.env["KRB5CCNAME"] = f"FILE:{tmp_path}/tickets"


def by_web(place):
    return place.at(place.howdah.env["HOWDAH_TEST_WEBHDFS"])


def test_without_a_ticket_the_fix_is_kinit(howdah, secure, no_ticket):
    for place in secure, by_web(secure):
        error = fails(howdah, "ls", place, env={"HADOOP_USER_NAME": "hdfs"})
        assert "Kerberos" in error and "credentials" in error and "run kinit" in error


def test_an_expired_ticket_is_called_that(howdah, secure, no_ticket):
    kinit = ["kinit", "-l", "1s", "-kt", howdah.env["HOWDAH_TEST_KEYTAB"], "tester"]
    subprocess.run(kinit, env=howdah.env, check=True)
    time.sleep(2)
    for place in secure, by_web(secure):
        error = fails(howdah, "ls", place)
        assert "Ticket expired" in error and "run kinit" in error


def test_a_keytab_needs_no_kinit(howdah, secure, no_ticket):
    howdah.env["KRB5_CLIENT_KTNAME"] = howdah.env["HOWDAH_TEST_KEYTAB"]
    save(howdah, secure / "file", b"content")
    save(howdah, by_web(secure) / "other", load(howdah, by_web(secure) / "file"))
    assert load(howdah, secure / "other") == b"content"


def test_an_unknown_certificate_is_refused(howdah, secure):
    error = fails(howdah, "ls", by_web(secure), env={"HOWDAH_CA_BUNDLE": None})
    assert "certificate" in error and "HOWDAH_CA_BUNDLE" in error


@pytest.mark.parametrize("form", ["java", "protobuf"])
def test_a_token_that_hadoop_wrote_stands_in_for_a_ticket(
    howdah, secure, no_ticket, tmp_path, form
):
    token = tmp_path / "token"
    request = ["get", hadoop_setting(howdah, "fs.defaultFS"), "-format", form, token]
    hadoop("hdfs-kerberos", "security.token.DtUtilShell", *request)
    howdah.env["HADOOP_TOKEN_FILE_LOCATION"] = token
    save(howdah, secure / "file", b"content")
    for place in secure, by_web(secure):
        assert load(howdah, place / "file") == b"content"
    assert names(howdah, secure) == ["file"]
    # One wrong bit in the password, which stands just before the kind.
    content = bytearray(token.read_bytes())
    content[content.index(b"HDFS_DELEGATION_TOKEN") - 3] ^= 1
    token.write_bytes(content)
    for place in secure, by_web(secure):
        error = fails(howdah, "ls", place)
        assert "HADOOP_TOKEN_FILE_LOCATION" in error and "delegation=" not in error
    token.write_bytes(content[:40])
    assert "damaged or cut short" in fails(howdah, "ls", secure, status=2)


def token_file(path, service):
    parts = [b"alias", b"who we are", b"the password", b"HDFS_DELEGATION_TOKEN", service.encode()]
    path.write_bytes(b"HDTS\0\1" + b"".join(bytes([len(part)]) + part for part in parts) + b"\0")
    return {"HADOOP_TOKEN_FILE_LOCATION": path}


def test_a_token_goes_only_to_its_own_cluster_and_into_no_message(howdah, hdfs, proxy, tmp_path):
    place = hdfs.behind(proxy)
    howdah("fs", "mkdir", place, env=token_file(tmp_path / "token", "ha-hdfs:elsewhere"))
    assert proxy.requests and not proxy.matching("delegation")
    env = token_file(tmp_path / "token", place.root.removeprefix("webhdfs://"))
    howdah("fs", "ls", place, env=env, status=None)
    secret = proxy.requests[-1].split("delegation=")[1]
    echo = {"RemoteException": {"exception": "IOException", "message": f"bad {secret} here"}}
    proxy.inject("", status=403, body=json.dumps(echo).encode())
    assert "bad *** here" in fails(howdah, "ls", place, env=env)
    add_hadoop_settings(howdah, {"dfs.namenode.http-address.ns": place.root.split("//")[1]})
    howdah("fs", "ls", "hdfs://ns/", env=token_file(tmp_path / "token", "ha-hdfs:ns"), status=None)
    assert "/v1/?op=LISTSTATUS_BATCH&delegation=" in proxy.requests[-1]
