"""What is particular to HDFS: its configuration, failover, viewfs, and Hadoop's own client."""

import getpass
import math
import socket
import urllib.request
from urllib.parse import urlsplit

import pytest
from fs_support import MIB, fails, files_in, load, make_files, names, noise, save
from hadoop_settings import add_hadoop_settings, hadoop_setting, settings_xml
from servers import hadoop, place_on


@pytest.fixture
def closed_port():
    """An address of our own at which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


def test_hadoop_sees_what_we_wrote(howdah, hdfs):
    howdah("fs", "mkdir", hdfs)
    howdah("fs", "chmod", "777", hdfs)
    name = "a b%20+?#é"
    add_hadoop_settings(
        howdah, {"fs.permissions.umask-mode": "u=rwx,g=rx,o=", "dfs.blocksize": "2m"}
    )
    save(howdah, hdfs / name, b"12345", env={"HADOOP_USER_NAME": "mahout"})
    seen = hadoop("hdfs", "fs.FsShell", "-stat", "%n|%u|%a|%b|%o", f"{hdfs.path}/*")
    assert seen == f"{name}|mahout|640|5|{2 * MIB}\n"


def test_a_default_acl_decides_the_groups_rights_in_place_of_the_umask(howdah, hdfs):
    howdah("fs", "mkdir", hdfs)
    web = howdah.env["HOWDAH_TEST_WEBHDFS"].replace("webhdfs:", "http:")
    acl = "default:user::rwx,default:group::rwx,default:other::---"
    query = f"op=MODIFYACLENTRIES&aclspec={acl}&user.name={getpass.getuser()}"
    request = urllib.request.Request(f"{web}/webhdfs/v1{hdfs.path}?{query}", method="PUT")
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
    save(howdah, hdfs / "file", b"")
    howdah("fs", "mkdir", hdfs / "folder")
    modes = [line.split()[0] for line in howdah("fs", "ls", hdfs).stdout.splitlines()]
    assert modes == ["-rw-rw----", "drwxrwx---"]


def test_every_spelling_leads_to_the_same_file(howdah, hdfs):
    save(howdah, hdfs / "file", b"found")
    web = howdah.env["HOWDAH_TEST_WEBHDFS"]
    for root in ["hdfs:", "HDFS://", hadoop_setting(howdah, "fs.defaultFS"), web, "webhdfs://"]:
        assert load(howdah, hdfs.at(root) / "x/.././/file") == b"found"
    assert load(howdah, hdfs.at(web) / "file", env={"HADOOP_CONF_DIR": None}) == b"found"
    (howdah.cwd / "home/etc").mkdir(parents=True)
    (howdah.cwd / "home/etc/hadoop").symlink_to(howdah.env["HADOOP_CONF_DIR"])
    home = {"HADOOP_CONF_DIR": None, "HADOOP_HOME": howdah.cwd / "home"}
    assert load(howdah, hdfs / "file", env=home) == b"found"


def test_includes_references_and_final_properties_reach_the_cluster(howdah, hdfs, closed_port):
    save(howdah, hdfs / "file", b"found")
    port = urlsplit(howdah.env["HOWDAH_TEST_WEBHDFS"]).port
    howdah.write(
        "conf/core-site.xml",
        """
        <configuration xmlns:xi="http://www.w3.org/2001/XInclude">
          <xi:include href="parts/cluster.xml"/>
          <property><name>fs.defaultFS</name><value> hdfs://${our.name} </value></property>
          <property><name>dfs.namenode.http-address.lone</name>
            <value>${env.WEB_HOST:-localhost}:${env.WEB_PORT}</value><final>true</final></property>
        </configuration>
        """,
    )
    howdah.write("conf/parts/cluster.xml", settings_xml({"our.name": "lone"}))
    howdah.write(
        "conf/hdfs-site.xml", settings_xml({"dfs.namenode.http-address.lone": closed_port})
    )
    env = {"HADOOP_CONF_DIR": "conf", "WEB_PORT": port}
    assert load(howdah, hdfs / "file", env=env) == b"found"


def test_missing_settings_are_named(howdah):
    error = fails(howdah, "put", "-", "hdfs:///file", status=2)
    assert (
        "looking up hdfs:///file" in error
        and "fs.defaultFS" in error
        and "HADOOP_CONF_DIR" in error
    )
    error = fails(howdah, "ls", "hdfs:///", status=2, env={"HADOOP_CONF_DIR": "/no/such"})
    assert "/no/such, which is not a directory" in error
    add_hadoop_settings(howdah, {"fs.defaultFS": "hdfs://ns", "dfs.ha.namenodes.ns": "a,b"})
    assert "dfs.namenode.http-address.ns.a is not set" in fails(howdah, "ls", "hdfs:///", status=2)
    add_hadoop_settings(howdah, {"fs.defaultFS": "file:///"})
    assert "not an HDFS" in fails(howdah, "ls", "hdfs:///", status=2)


def test_webhdfs_that_is_off_is_reported_with_the_ways_out(howdah, hdfs, proxy):
    proxy.inject("", status=404, body=b"<html>Not Found</html>")
    error = fails(howdah, "ls", hdfs.behind(proxy))
    assert "WebHDFS is off" in error and "dfs.webhdfs.enabled" in error and "HttpFS" in error
    rpc = hadoop_setting(howdah, "fs.defaultFS").replace("hdfs:", "webhdfs:")
    assert "RPC port" in fails(howdah, "ls", hdfs.at(rpc))


def test_a_wrong_address_is_named(howdah, closed_port):
    error = fails(howdah, "ls", f"webhdfs://{closed_port}/")
    assert f"/: {closed_port}: " in error and "check the address" in error


def test_a_refusal_gives_the_servers_reason_even_for_a_large_upload(howdah, hdfs):
    howdah("fs", "mkdir", hdfs)
    (howdah.cwd / "large").write_bytes(bytes(40 * MIB))
    error = fails(howdah, "put", "large", hdfs, env={"HADOOP_USER_NAME": "stranger"})
    assert f"writing {hdfs}/large: Permission denied: user=stranger, access=WRITE" in error
    assert "HADOOP_USER_NAME" in error
    assert "colon" in fails(howdah, "put", "-", hdfs / "12:30", status=2)


@pytest.mark.parametrize("root", ["hdfs://", "hdfs:///", "hdfs:///a/..", "hdfs:////."])
def test_rm_refuses_the_root(howdah, hdfs, root):
    assert "root of its filesystem" in fails(howdah, "rm", "-rf", root, status=2)


def test_a_long_listing_comes_in_pages(howdah, hdfs, proxy):
    files = [f"{index:03} +%&é " for index in range(250)]
    howdah("fs", "mkdir", *(hdfs / name for name in files))
    assert names(howdah, hdfs.behind(proxy)) == files
    assert len(proxy.matching("LISTSTATUS_BATCH")) == 3


def test_a_failed_datanode_is_avoided_unless_it_is_the_only_one(howdah, hdfs, proxy):
    proxy.inject("namenoderpcaddress", cut_request=0)
    save(howdah, hdfs.behind(proxy) / "file", b"content")
    assert len(proxy.matching("op=CREATE.*excludedatanodes=127.0.0.1")) == 1
    assert load(howdah, hdfs / "file") == b"content"


def test_a_long_stream_that_is_cut_fails_and_says_why(howdah, hdfs, proxy):
    proxy.inject("^PUT.*namenoderpcaddress", cut_request=MIB)
    error = save(howdah, hdfs.behind(proxy) / "file", noise(33 * MIB), status=125).stderr
    assert b"cannot be sent again" in error
    assert names(howdah, hdfs) == []


def test_a_trusted_user_can_act_for_another(howdah):
    herd = place_on(howdah, "hdfs-ha")
    error = fails(howdah, "mkdir", herd, env={"HADOOP_PROXY_USER": "guest"})
    assert "Permission denied: user=guest" in error


def test_a_write_rides_out_a_failover(howdah, proxy):
    herd = place_on(howdah, "hdfs-ha").at("webhdfs://herd")
    save(howdah, herd / "before", b"1")
    key = "dfs.namenode.http-address.herd."
    webs = {
        key + name: proxy.address_for(hadoop_setting(howdah, key + name)) for name in ("nn1", "nn2")
    }
    add_hadoop_settings(howdah, webs)

    def change(state, name):
        hadoop("hdfs-ha", "hdfs.tools.DFSHAAdmin", f"-transitionTo{state}", name)

    last_step = proxy.inject("op=RENAME", hold=True)
    make_files(howdah.cwd, {"during": b"2"})
    writer = howdah.start("fs", "put", "during", herd, env={"HOWDAH_FS_TIMEOUT": "2m"})
    assert last_step.held.wait(60)
    change("Standby", "nn2")
    last_step.end()
    error = fails(howdah, "ls", herd, env={"HOWDAH_FS_TIMEOUT": "1s"})
    change("Active", "nn1")
    assert "StandbyException" in error and "no NameNode is active" in error
    assert writer.wait(60) == 0
    assert names(howdah, herd, "--all") == ["before", "during"]
    change("Standby", "nn1")
    change("Active", "nn2")


def test_a_namenode_that_is_down_or_silent_is_passed_over(howdah, hdfs, proxy, closed_port):
    save(howdah, hdfs / "file", b"found")
    web = urlsplit(howdah.env["HOWDAH_TEST_WEBHDFS"]).netloc
    silence = proxy.inject("", hold=True, cut_request=0, times=math.inf)
    addresses = {"a": closed_port, "b": proxy.address_for(web), "c": web}
    settings = {f"dfs.namenode.http-address.ns.{name}": at for name, at in addresses.items()}
    add_hadoop_settings(howdah, settings | {"dfs.ha.namenodes.ns": "a, b, c"})
    assert load(howdah, hdfs.at("hdfs://ns") / "file", env={"HOWDAH_FS_TIMEOUT": "2s"}) == b"found"
    assert silence.hits == 1  # the one that answered is asked first from then on


def test_a_mount_table_joins_filesystems(howdah, hdfs):
    base = hdfs.at(hadoop_setting(howdah, "fs.defaultFS"))
    save(howdah, base / "user/file", b"on hdfs")
    save(howdah, base / "rest/other", b"fallback")
    make_files(howdah.cwd / "disk", {"file": b"on disk"})
    table = {
        "fs.defaultFS": "viewfs://view",
        "dfs.namenode.rpc-address": urlsplit(base.root).netloc,
        "fs.viewfs.mounttable.view.link./user": base / "user",
        "fs.viewfs.mounttable.view.link./mnt/disk": (howdah.cwd / "disk").as_uri(),
        "fs.viewfs.mounttable.default.linkMergeSlash": base / "rest",
    }
    add_hadoop_settings(howdah, table)
    assert names(howdah, "viewfs://view/", "-r") == [
        "mnt",
        "mnt/disk",
        "mnt/disk/file",
        "user",
        "user/file",
    ]
    assert load(howdah, "hdfs:///user/file") == load(howdah, "viewfs:///user/file") == b"on hdfs"
    assert load(howdah, "viewfs://view/mnt/disk/file") == b"on disk"
    assert "no link" in fails(howdah, "put", "-", "viewfs://view/username", input="")
    assert "root of a mounted" in fails(howdah, "rm", "-r", "viewfs://view/user", status=2)
    assert "mount table" in fails(howdah, "rm", "-r", "viewfs://view/mnt")
    assert "different filesystems" in fails(
        howdah, "mv", "viewfs://view/user/file", "viewfs://view/mnt/disk/moved"
    )
    assert load(howdah, "viewfs://default/other") == b"fallback"
    add_hadoop_settings(howdah, table | {"fs.viewfs.mounttable.view.linkFallback": base / "rest"})
    assert names(howdah, "viewfs://view/") == ["mnt", "other", "user"]
    assert load(howdah, "viewfs://view/other") == b"fallback"


def test_small_files_share_a_redirect_until_it_fails(howdah, hdfs, proxy):
    files = {f"{index}": bytes([index]) for index in range(9)}
    make_files(howdah.cwd / "tree", files)
    proxy.inject("op=CREATE.*namenoderpcaddress", skip=4, status=500)
    howdah("fs", "put", "-j1", "tree", hdfs.behind(proxy))
    howdah("fs", "get", "-j1", hdfs.behind(proxy), "back")
    assert files_in(howdah.cwd / "back") == files
    to_namenode = "op={}(?!.*(namenoderpcaddress|excludedatanodes))"
    assert [len(proxy.matching(to_namenode.format(op))) for op in ("CREATE", "OPEN")] == [2, 1]


@pytest.mark.parametrize("command", ["put", "mv"])
def test_a_stop_while_a_gateway_replaces_a_file_leaves_the_old_one(howdah, proxy, command):
    direct = place_on(howdah, "hdfs-ha").at(howdah.env["HOWDAH_TEST_HTTPFS"])
    place = direct.at(f"webhdfs://{proxy.address_for(direct.root.removeprefix('webhdfs://'))}")
    make_files(howdah.cwd, {"file": b"old", "new": b"new"})
    howdah("fs", "put", "file", "new", f"{direct}/")
    # The first rename is refused, and the second moves the old file aside.
    last = proxy.inject("op=RENAME", skip=2, hold=True, cut_request=0)
    writer = howdah.start(
        "fs", command, "new" if command == "put" else place / "new", place / "file"
    )
    assert last.held.wait(60)
    writer.terminate()
    assert writer.wait(60) == 130
    assert names(howdah, direct, "--all") == ["file", "new"]
    assert load(howdah, direct / "file") == b"old"
